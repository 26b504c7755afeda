"""Webhook notifications of failed runs and verdicts. The URL is a secret and appears in no message."""

import html
import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from featureproof.reporting.effects import collect_effects
from featureproof.reporting.events import LedgerEvent
from featureproof.storage.records import CandidateDecision, RunCompleted

ERROR_SETTING = "webhook_problem"
"""The name of the ledger setting that holds the error of the last request."""
TIMEOUT_SECONDS = 5.0
MAX_TEXT_LENGTH = 3_000


def extract_verdicts(event: LedgerEvent) -> list[CandidateDecision]:
    """Return the new verdicts of a completed run. Other events have none."""
    return [
        decision
        for decision in (event.get_records(CandidateDecision) if event.get_records(RunCompleted) else ())
        if decision.state not in ("queued", "testing")
        and not (
            decision.candidate in event.previous_decisions
            and decision.repeats(event.previous_decisions[decision.candidate])
        )
    ]


def build_payload(
    project: str, run_date: str | None, verdicts: Sequence[CandidateDecision], failure: str | None
) -> dict[str, Any]:
    """Return the request body. `run_date` is None if the run failed before determining its date."""
    lines = [f"{project}: {_describe_run(run_date)} {'failed' if failure else 'reached a verdict'}."]
    lines += [f"{decision.candidate} is {decision.state}. {decision.reason}" for decision in verdicts]
    lines += [failure] if failure else []
    return {
        # Slack reads these three characters as links and mentions, even without `mrkdwn`.
        "text": html.escape("\n".join(lines)[:MAX_TEXT_LENGTH], quote=False),
        "mrkdwn": False,
        "project": project,
        "night": run_date,
        "failure": failure,
        "verdicts": [_describe_verdict(verdict) for verdict in verdicts],
    }


def _describe_verdict(decision: CandidateDecision) -> dict[str, Any]:
    effects = {stage: asdict(effect) for stage, effect in collect_effects(decision.evidence).items()}
    return {
        "candidate": decision.candidate,
        "state": decision.state,
        "reason": decision.reason,
        "effects": effects,
    }


def adapt_body(body: dict[str, Any], url: str) -> dict[str, Any]:
    """Return `body` in the format of the service that the path of `url` identifies."""
    path, text = urlsplit(url).path, html.unescape(body["text"])
    if re.search(r"/v1/spaces/[^/]+/messages$", path):
        # Google Chat rejects unknown fields and has no escapes. A code block turns formatting off, and a
        # zero-width space keeps `<users/all>` from being a mention.
        literal_text = text.replace("```", "'''").replace("<", "<\u200b")
        return {"text": f"```\n{literal_text}\n```"}
    if re.search(r"/workflows/[^/]+/triggers/[^/]+/paths/invoke/?$", path):
        # A Teams workflow posts only Adaptive Cards. Unlike a TextBlock, a TextRun is not read as Markdown.
        paragraphs = [
            {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]}
            for line in text.splitlines()
            if line
        ]
        card = {"type": "AdaptiveCard", "version": "1.2", "body": paragraphs}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return body | {"type": "message", "attachments": [attachment]}
    return body


def post_payload(variable: str, body: dict[str, Any], timeout_seconds: float = TIMEOUT_SECONDS) -> str | None:
    """Post `body` to the URL in the environment variable `variable`. Return an error message, or None."""
    url = os.environ.get(variable, "").strip()
    problem: str | None
    if not url.lower().startswith(("http://", "https://")):
        problem = "its value is not an http or https URL" if url else "it is not set"
    else:
        # A socket's timeout covers neither DNS resolution nor a slowly streamed response.
        results: SimpleQueue[str | None] = SimpleQueue()
        Thread(target=lambda: results.put(_send_request(url, body, 2 * timeout_seconds)), daemon=True).start()
        try:
            problem = results.get(timeout=timeout_seconds)
        except Empty:
            problem = f"the request timed out after {timeout_seconds:g} seconds"
    return (
        problem
        and f"The webhook in ${variable} was not notified of {_describe_run(body['night'])}: {problem}."
    )


def _describe_run(run_date: str | None) -> str:
    return f"the night of {run_date}" if run_date else "tonight's run"


class _NoRedirectHandler(HTTPRedirectHandler):
    """Following a redirect would drop the body, and look like success."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def _send_request(url: str, body: dict[str, Any], timeout: float) -> str | None:
    try:
        headers = {"Content-Type": "application/json", "User-Agent": "featureproof"}
        build_opener(_NoRedirectHandler).open(
            Request(url, json.dumps(adapt_body(body, url)).encode(), headers), timeout=timeout
        ).close()
    except HTTPError as error:
        error.close()
        return f"HTTP status {error.code}"
    except Exception as error:  # its message may contain the URL
        return f"the request raised {type(getattr(error, 'reason', error)).__name__}"
    return None
