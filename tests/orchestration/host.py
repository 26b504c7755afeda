"""A tiny project, and a job that other processes can reconstruct."""

import dagster as dg

from featureproof.orchestration import build_definitions
from tests.shop import Shop, get_date

RUN_DAY = 30


def create_tiny_shop(directory):
    shop = Shop(directory, day_count=RUN_DAY)
    shop.config["candidates"] = {}
    shop.write_files(RUN_DAY)
    return shop


def build_run_config(resource_key="night", day=RUN_DAY):
    return {
        "resources": {resource_key: {"config": {"date": str(get_date(day))}}},
        "loggers": {"console": {"config": {"log_level": "ERROR"}}},
    }


def load_job(path, is_multiprocess=False):
    executor = dg.multiprocess_executor if is_multiprocess else None
    return build_definitions(path, executor=executor).resolve_job_def("nightly")


def build_reconstructable_job(shop, is_multiprocess=False):
    return dg.build_reconstructable_job(__name__, "load_job", (str(shop.path), is_multiprocess))
