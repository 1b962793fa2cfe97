import os

import pytest


def pytest_sessionfinish(session):
    """CI installs every extra, so a skipped test there is one that silently never ran."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("DERIVE_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
