"""`pytest benchmarks`: times the ops beside their peers. docs/benchmarks.md has the method."""

from pathlib import Path

import mindspore as ms
import pytest
from harness import chart, report, timing

from frcnn import kernels

RESULTS = pytest.StashKey[report.Results]()


def pytest_addoption(parser):
    group = parser.getgroup("frcnn")
    group.addoption("--threads", type=int, help="threads for every library (default: all cores)")
    group.addoption(
        "--report",
        type=Path,
        default=Path(".benchmarks"),
        help="folder for benchmarks.md and benchmarks.png (default: .benchmarks)",
    )
    group.addoption(
        "--async-launch",
        action="store_true",
        help="leave MindSpore's launches asynchronous, as they are by default",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    if not config.pluginmanager.hasplugin("benchmark"):
        raise pytest.UsageError("the benchmarks need pytest-benchmark: pip install '.[bench]'")
    config.stash[RESULTS] = {}
    # pytest-benchmark's own tables run to a thousand lines, so they appear only with -v.
    config.option.benchmark_quiet = config.option.verbose <= 0
    if config.option.threads is not None:
        kernels.set_num_threads(config.option.threads)
    ms.device_context.cpu.op_tuning.threads_num(kernels.num_threads())
    if not config.option.async_launch:
        ms.runtime.launch_blocking()


@pytest.fixture
def measure(benchmark, pytestconfig):
    def measure(case, contender, run, check):
        benchmark.group = case.name
        timing.time_calls(benchmark, run, check)
        if benchmark.stats:
            _, times = pytestconfig.stash[RESULTS].setdefault(case.name, (case, {}))
            times[contender] = benchmark.stats.stats.median

    return measure


def pytest_terminal_summary(terminalreporter, config):
    if not (results := config.stash[RESULTS]):
        return
    text, folder = report.markdown(results, not config.option.async_launch), config.option.report
    terminalreporter.section("frcnn beside its peers")
    terminalreporter.line(text)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "benchmarks.md").write_text(text, encoding="utf-8")
    chart.draw(results, folder / "benchmarks.png")
    terminalreporter.line(f"The tables and their chart are in {folder}")
