"""`pytest benchmarks`: times the ops beside their peers. docs/benchmarks.md has the method."""

from pathlib import Path

import pytest
from harness import chart, fresh, headlines, report, settings, timing

from frcnn import kernels

RESULTS = pytest.StashKey[report.Results]()


def pytest_addoption(parser):
    add = parser.getgroup("frcnn").addoption
    add("--headlines", action="store_true", help="only the cases that the docs show")
    add("--publish", action="store_true", help="--headlines, and write the figures into the docs")
    add("--threads", type=int, help="threads for every library (default: all cores)")
    add("--avx2", action="store_true", help="hold frcnn and the peers to AVX2")
    add(
        "--report",
        type=Path,
        default=Path(".benchmarks"),
        help="folder for benchmarks.md and benchmarks.png (default: .benchmarks)",
    )
    add(
        "--async-launch",
        action="store_true",
        help="leave MindSpore's launches asynchronous, as they are by default",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    option = config.option
    if not config.pluginmanager.hasplugin("benchmark"):
        raise pytest.UsageError("the benchmarks need pytest-benchmark: pip install '.[bench]'")
    if option.publish and (option.avx2 or option.threads or option.async_launch or option.keyword):
        raise pytest.UsageError("--publish is for the default settings; use --headlines")
    settings.restart_with(settings.environment(option.avx2))

    import mindspore as ms  # Only now, as it takes seconds.

    config.stash[RESULTS] = {}
    option.headlines |= option.publish
    # pytest-benchmark's own tables run to a thousand lines, so they appear only with -v.
    option.benchmark_quiet = option.verbose <= 0
    if option.threads is not None:
        kernels.set_num_threads(option.threads)
    ms.device_context.cpu.op_tuning.threads_num(kernels.num_threads())
    if not option.async_launch:
        ms.runtime.launch_blocking()


def pytest_collection_modifyitems(config, items):
    if not config.option.headlines:
        return
    if unknown := headlines.CASES.keys() - {item.callspec.params["case"].name for item in items}:
        raise pytest.UsageError(f"these headline cases were not collected: {sorted(unknown)}")
    items[:] = [item for item in items if headlines.needs(**item.callspec.params)]


@pytest.fixture
def measure(benchmark, pytestconfig):
    def measure(case, contender, run, check, turns):
        benchmark.group = case.name
        timing.time_calls(benchmark, run, check)
        if not benchmark.stats:
            return
        _, times = pytestconfig.stash[RESULTS].setdefault(case.name, (case, {}))
        times[contender] = benchmark.stats.stats.median
        if turns:
            plain = settings.environment(pytestconfig.option.avx2, tuned_allocator=False)
            times["first"], times["kept"] = fresh.first_and_kept(turns, plain)

    return measure


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    if not (results := config.stash[RESULTS]):
        return
    option, show = config.option, terminalreporter.line
    machine = report.machine(not option.async_launch)
    text = report.markdown(results, machine)
    if option.headlines:
        text += f"\n### Headlines\n\n{headlines.full_table(results)}"
        text += f"\n### For the README\n\n{headlines.readme_table(results)}"
    terminalreporter.section("frcnn beside its peers")
    show(text)
    option.report.mkdir(parents=True, exist_ok=True)
    (option.report / "benchmarks.md").write_text(text, encoding="utf-8")
    chart.draw(results, option.report / "benchmarks.png")
    show(f"The tables and their chart are in {option.report}")
    if not option.publish:
        return
    # A missing peer would flatter us.
    if exitstatus != pytest.ExitCode.OK or {"skipped", "deselected"} & {*terminalreporter.stats}:
        show("Nothing was published, as not every contender was timed.", red=True)
    else:
        show(f"Rewrote {', '.join(headlines.publish(results, machine, config.rootpath))}")
