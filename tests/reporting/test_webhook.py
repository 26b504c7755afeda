import pytest

from featureproof.pipeline.run import open_run, run_pipeline, run_steps
from featureproof.reporting import webhook
from featureproof.transforms.core.errors import FeatureproofError, RunFailedError
from tests.shop import NOISE, get_date, get_timestamp
from tests.webhook_receiver import start_receiver

SECRET = "made-up-secret"


@pytest.fixture
def receiver(monkeypatch):
    with start_receiver(SECRET) as server:
        monkeypatch.setenv("HOOK", server.address)
        monkeypatch.setenv("no_proxy", "*")
        yield server


@pytest.fixture
def shop(shop):
    shop.config |= {"webhook_env": "HOOK", "candidates": {"noise": NOISE}}
    shop.config["model"]["refit_every"] = "28d"
    return shop


def test_a_verdict_is_posted_once_and_a_failed_run_is_posted(shop, receiver):
    shop.run_night(40)
    shop.run_night(40)
    shop.run_night(41)

    (payload,) = receiver.received
    assert [(item["candidate"], item["state"]) for item in payload["verdicts"]] == [
        ("noise", "rejected_offline")
    ]
    assert payload["text"].startswith(
        f"shop: the night of {get_date(40)} reached a verdict.\nnoise is rejected_offline."
    )

    shop.config["tables"]["orders"]["checks"] = {"amount": {"max": 1}}
    shop.write_files(42)
    with (
        open_run(shop.path, clock=lambda: get_timestamp(42)) as run,
        pytest.raises(RunFailedError),
        run.track_step("all"),
    ):
        run_steps(run.context)
    assert "failed" in receiver.received[1]["text"] and "amount" in receiver.received[1]["failure"]


def test_a_replay_posts_nothing(shop, receiver):
    shop.write_config()
    run_pipeline(shop.path, run_date=get_date(40), replay_to=get_date(40))

    assert shop.get_states() == {"noise": "rejected_offline"} and not receiver.received


def test_a_failing_webhook_changes_nothing_and_is_reported_without_its_address(shop, receiver, caplog):
    receiver.status = 500

    result = shop.run_night(40)

    assert not shop.get_status()["failure"] and shop.get_states() == {"noise": "rejected_offline"}
    for output in (caplog.text, result.state.home.report_path.read_text()):
        assert "$HOOK was not notified" in output and "HTTP status 500" in output and SECRET not in output

    receiver.status = 200
    shop.run_night(41)
    assert receiver.received[1]["verdicts"] == receiver.received[0]["verdicts"]
    assert "$HOOK" not in result.state.home.report_path.read_text()


def test_a_verdict_is_posted_although_its_run_stopped_just_after_recording_it(shop, receiver):
    shop.write_files(40)
    with (
        pytest.raises(KeyboardInterrupt),
        open_run(shop.path, clock=lambda: get_timestamp(40)) as run,
    ):
        run_steps(run.context, until="promotion")
        assert shop.get_states() == {"noise": "rejected_offline"} and not receiver.received
        raise KeyboardInterrupt

    shop.run_night(41)

    assert [item["verdicts"][0]["candidate"] for item in receiver.received] == ["noise"]


def test_a_project_file_that_cannot_be_read_is_posted_once_from_any_entry_point(shop, receiver, monkeypatch):
    from featureproof.orchestration.definitions import definitions
    from featureproof.orchestration.runner import execute_live_run

    shop.config["candidates"] = {}
    shop.run_night(40)
    monkeypatch.setenv("FEATUREPROOF_PROJECT", str(shop.path))

    def run_from_cron():
        execute_live_run(shop.path, None, None, lambda night, asset: None)

    shop.path.write_text("tables: [")
    for start in (run_from_cron, definitions):
        with pytest.raises(FeatureproofError):
            start()
    shop.path.unlink()
    with pytest.raises(FeatureproofError):
        definitions()

    broken, missing = (item["text"] for item in receiver.received)
    assert broken.startswith("shop: tonight's run failed.\nfeatureproof.yaml:1: this is not valid YAML")
    assert "No such file" in missing


def test_no_error_message_contains_the_url(receiver, monkeypatch, tmp_path):
    body = webhook.build_payload("shop", "2024-01-01", [], "broken")
    receiver.status = 302
    assert webhook.post_payload("HOOK", body).endswith("HTTP status 302.")
    receiver.can_respond.clear()
    assert webhook.post_payload("HOOK", body, timeout_seconds=0.2).endswith("timed out after 0.2 seconds.")
    for address, expected_text in [
        ("", "is not set"),
        ((tmp_path / SECRET).as_uri(), "not an http or https URL"),
        (f"{receiver.address} with spaces", "InvalidURL"),
    ]:
        monkeypatch.setenv("HOOK", address)
        problem = webhook.post_payload("HOOK", body)
        assert expected_text in problem and SECRET not in problem


def test_slack_is_given_no_mention_or_link():
    body = webhook.build_payload("shop", "2024-01-01", [], "<!channel> & *more*" + "x" * 9_000)

    assert "&lt;!channel&gt; &amp; *more*" in body["text"] and body["mrkdwn"] is False
    assert len(body["text"]) < 4_000 and body["failure"].startswith("<!channel>")


def post_to_path(receiver, monkeypatch, path):
    monkeypatch.setenv("HOOK", receiver.address + path)
    assert (
        webhook.post_payload("HOOK", webhook.build_payload("shop", "2024-01-01", [], "<users/all> & [a](b)"))
        is None
    )
    return receiver.received[-1]


def test_google_chat_receives_only_literal_text(receiver, monkeypatch):
    body = post_to_path(receiver, monkeypatch, "/v1/spaces/AAA/messages?key=k&token=t")

    assert body == {"text": "```\nshop: the night of 2024-01-01 failed.\n<\u200busers/all> & [a](b)\n```"}


def test_a_teams_workflow_receives_an_adaptive_card_and_the_usual_fields(receiver, monkeypatch):
    body = post_to_path(receiver, monkeypatch, "/workflows/0f3a/triggers/manual/paths/invoke?api-version=1")

    (attachment,) = body["attachments"]
    assert (body["type"], body["project"]) == ("message", "shop")
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert attachment["content"]["type"] == "AdaptiveCard"
    assert attachment["content"]["body"][1]["inlines"] == [
        {"type": "TextRun", "text": "<users/all> & [a](b)"}
    ]
