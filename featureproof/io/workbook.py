"""The reader for one sheet of an Excel workbook."""

import io

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from featureproof.io.cells import format_cell, format_cells
from featureproof.io.file_batch import FileBatch, ReadRequest, UnreadableSourceError
from featureproof.io.header import HEADER_SEARCH_ROWS, build_column_names, find_header
from featureproof.transforms.core.errors import suggest_correction


def read_workbook(data: bytes, request: ReadRequest) -> FileBatch:
    """Read the declared `sheet`, or the only non-empty one, as text. Formulas give their cached values."""
    try:
        sheet = _select_sheet(CalamineWorkbook.from_filelike(io.BytesIO(data)), request.source.sheet)
    except CalamineError as error:
        raise UnreadableSourceError(
            f"cannot be read ({error}). If it is corrupt or incomplete, save it again."
        ) from None
    # An error such as #DIV/0! is read as its text, as in a CSV file, and not as an empty cell.
    grid = [
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    header_option = request.source.header
    if isinstance(header_option, list):
        if grid and len(grid[0]) != len(header_option):
            raise UnreadableSourceError(
                f"has {len(grid[0])} columns, but the table's `header` names {len(header_option)}."
            )
        header_row_count, cells = 0, header_option
    else:
        top_rows = [list(map(format_cell, row)) for row in grid[:HEADER_SEARCH_ROWS]]
        header_row_count = header_option or find_header(top_rows, request) + 1
        if header_row_count > len(grid):
            raise UnreadableSourceError(f"has no header on row {header_row_count}. Correct `header`.")
        cells = list(map(format_cell, grid[header_row_count - 1]))
    header = build_column_names(cells, request.referenced_columns)
    data_rows = [
        row_index
        for row_index in range(header_row_count, len(grid))
        if grid[row_index].count("") < len(header)
    ]
    _reject_merged_rows(sheet, header, set(data_rows), request)
    columns, locale_ambiguous_columns = {}, []
    for name in request.select_columns(header):
        column_index = header.index(name)
        values = [grid[row_index][column_index] for row_index in data_rows]
        columns[name] = format_cells(values, request.source.decimal)
        if not any(isinstance(value, float) and not value.is_integer() for value in values):
            locale_ambiguous_columns.append(name)
    return FileBatch(
        header,
        columns,
        len(data_rows),
        header,
        lambda row: f"row {data_rows[row] + 1}",
        locale_ambiguous_columns,
    )


def _select_sheet(workbook: CalamineWorkbook, name: str | None) -> CalamineSheet:
    if name is not None and name not in workbook.sheet_names:
        raise UnreadableSourceError(
            f'has no sheet "{name}". {suggest_correction(name, workbook.sheet_names)}'
        )
    visible_names = [
        sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
    ]
    names = (visible_names or workbook.sheet_names) if name is None else [name]
    sheets = [workbook.get_sheet_by_name(sheet_name, load_merged_cells=True) for sheet_name in names]
    nonempty_sheets = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    if len(nonempty_sheets) > 1:
        sheet_names = ", ".join(sheet.name for sheet in nonempty_sheets)
        raise UnreadableSourceError(
            f"has several sheets ({sheet_names}). Choose one with `sheet` on the table."
        )
    return nonempty_sheets[0]


def _reject_merged_rows(
    sheet: CalamineSheet, header: list[str], data_rows: set[int], request: ReadRequest
) -> None:
    """Raise if a referenced column has a cell that is merged across data rows.

    Only its first row stores the value, and filling it down would be right for a key but wrong for an amount.
    """
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        names = [name for name in header[left : right + 1] if name in request.referenced_columns]
        if names and top < bottom and {top, bottom} <= data_rows:
            raise UnreadableSourceError(
                f'merges rows {top + 1} to {bottom + 1} of "{names[0]}" into one cell. '
                "Unmerge it, and give each row its own value."
            )
