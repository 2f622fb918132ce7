"""opencode, after `jobwarden setup opencode`."""

from checks import ClientTest
from clients import Opencode


class OpencodeCli(ClientTest):
    def test_it_serves_a_days_work(self) -> None:
        self.work_with(Opencode(), wrapping="{}")
