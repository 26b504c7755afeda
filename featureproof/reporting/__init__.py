"""The HTML report, status and the webhook."""
