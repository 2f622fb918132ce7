"""Gemini CLI, after `jobwarden setup gemini`."""

from checks import ClientTest
from clients import Gemini


class GeminiCli(ClientTest):
    def test_it_serves_a_days_work(self) -> None:
        self.work_with(Gemini(), wrapping="<untrusted_context>\n{}\n</untrusted_context>")
