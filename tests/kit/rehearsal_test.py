"""Runs the GPU kit without a GPU: as it is, and with stand-ins for the parts that can go wrong.

usage: rehearsal_test.py KIT MISBEHAVING_TESTS CUDA_LIBRARIES
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

KIT, MISBEHAVING_TESTS, CUDA_LIBRARIES = map(Path, sys.argv[1:4])
TILINGS = ["default", "cluster=1", "specialize=0", "tma=0"]


class KitTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="tilepp kit ")))
        self.kit = self.folder / "kit"
        shutil.copytree(KIT, self.kit, copy_function=lambda file, link: os.symlink(os.path.abspath(file), link))

    def write(self, path, text):
        """Never through a link, which leads to the real kit."""
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        file.write_text(text)
        file.chmod(0o755)

    def run_kit(self, *flags, cuda=("--cuda", CUDA_LIBRARIES.parent), **environment):
        command = [self.kit / "run", "--device", "sim", "--out", self.folder / "out", *cuda, *flags]
        environment = os.environ | {"PYTHONPATH": str(self.folder / "site")} | environment
        self.status = subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=False).returncode
        self.log = (self.folder / "out/log.txt").read_text()
        run = json.loads((self.folder / "out/results.json").read_text())
        self.steps = [(step["status"], step["step"]) for step in run["steps"]]
        self.results = run["results"]

    def replace_benchmarks(self, describing=":", running=":"):
        self.write(
            "kit/bench/kernel_bench",
            f"""#!/bin/bash
            case "$*" in
              *--describe*) {describing}; echo '{{"device":"stand-in"}}' ;;
              *--list*--matrix*) ;;
              *--list*) echo first; echo second; echo third ;;
              *--best-defaults*) ;;
              *) {running} ;;
            esac""",
        )


class Benchmarks(KitTest):
    def test_the_view_cumsum_and_the_textbook_gemm_take_their_fast_paths(self):
        self.run_kit("--stages", "bench,matrix", "--benchmarks", "^(row_cumsum|textbook.*)$", TILEPP_ARCH="sm_90a")
        self.assertEqual(self.status, 0, self.log)
        ours = [result for result in self.results if result["contender"] == "tilepp"]
        self.assertEqual(
            [(result["benchmark"], result["tuning"]) for result in ours],
            [("row_cumsum", "default"), *(("textbook_gemm_256", tiling) for tiling in TILINGS)],
        )
        self.assertEqual(len(self.steps), len(ours))  # A process each.
        self.assertEqual([result.get("remarks") for result in ours[:2]], [None, None])
        # Only a producer adds threads.
        self.assertEqual([result["kernels"][0]["threads"] > 256 for result in ours[1:]], [True, True, False, False])

    def test_a_blackwell_card_also_switches_tensor_memory_and_pairs(self):
        self.run_kit("--stages", "matrix", "--benchmarks", "^textbook", TILEPP_ARCH="sm_100a")
        self.assertEqual(self.status, 0, self.log)
        self.assertEqual([result["tuning"] for result in self.results], [*TILINGS, "tensor_memory=0", "cluster=2"])

    def test_a_decoding_kernel_is_right_and_stands_beside_a_copy(self):
        self.run_kit("--stages", "models", "--benchmarks", "^paged_decode$")
        self.assertEqual(self.status, 0, self.log)
        self.assertEqual([result["contender"] for result in self.results[:2]], ["copy", "tilepp"])

    def test_the_library_and_the_host_gemm_are_checked_at_each_size(self):
        self.run_kit("--stages", "library,gemm", "--benchmarks", "^(unique|host_gemm_small_1)$")
        self.assertEqual(self.status, 0, self.log)
        ours = [result for result in self.results if result["contender"] == "tilepp"]
        choices = [result["tuning"].split("=")[1] for result in ours[3:]]
        self.assertEqual(choices, ["never", "within_call", "across_calls"])
        self.assertEqual(
            [(result["benchmark"], result.get("log2_elements")) for result in ours[:3]],
            [("unique", 10), ("unique", 13), ("host_gemm_small_1", None)],
        )

    def test_a_sweep_ends_after_three_lost_contexts(self):
        self.replace_benchmarks(running='[[ "$*" != *first* ]] || exit 75')
        self.run_kit("--stages", "sweep")
        self.assertEqual([status for status, _ in self.steps], ["lost-gpu"] * 3 + ["skipped", "passed", "passed"])

    def test_a_slow_driver_takes_no_time_from_a_stage(self):
        self.replace_benchmarks(describing='[[ -e "$0.up" ]] || sleep 12; touch "$0.up"')
        self.run_kit("--stages", "bench", "--seconds", "11")
        self.assertEqual([status for status, _ in self.steps], ["passed"] * 3)

    def test_steps_that_are_not_reached_share_a_line(self):
        self.replace_benchmarks(running="exec sleep 1000")
        self.run_kit("--stages", "bench", "--seconds", "2")
        self.assertRegex(self.steps[-1][1], "did not reach .*benchmark second; benchmark third$")

    def test_nvrtc_is_found_among_pips_packages(self):
        libraries = self.folder / "site/nvidia/cu13/lib"
        libraries.parent.mkdir(parents=True)
        libraries.symlink_to(CUDA_LIBRARIES)
        # An older Toolkit, which comes first, does not have the right version.
        self.write("old/bin/nvcc", "")
        self.write("old/lib64/libnvrtc.so.11", "")
        path = f"{self.folder / 'old/bin'}:{os.environ['PATH']}"
        self.run_kit("--stages", "samples", "--samples", "vector_add", cuda=(), PATH=path, CUDA_HOME="")
        self.assertEqual(self.status, 0, self.log)
        self.assertIn(f"Using {libraries}/libnvrtc.so", self.log)


class Tests(KitTest):
    def setUp(self):
        super().setUp()
        for name in ("runtime_test", "tune_test", "kernels_test"):
            self.write(f"kit/tests/{name}", f'#!/bin/sh\nexec "{MISBEHAVING_TESTS}" "$@"')

    def test_the_host_tests_come_first(self):
        self.run_kit("--stages", "tests", "--tests", "Early.Passes")
        self.assertEqual([step.split(":")[0] for _, step in self.steps], ["runtime_test", "tune_test", "kernels_test"])
        self.assertEqual(self.status, 0)

    def test_a_fault_or_a_crash_costs_no_other_test(self):
        self.run_kit("--stages", "tests", "--tests", "Early.*:Late.*", "--jobs", "1")
        self.assertEqual(
            self.steps[:5],
            [
                ("counted", "runtime_test: 3 of 7 tests passed in shards"),
                ("skipped", "runtime_test: tests that skipped themselves (2): Early.Skips; Early.SkipsToo"),
                ("failed", "runtime_test: tests that failed, crashed or hung (2): Early.Faults; Late.Crashes"),
                ("failed", "runtime_test: Early.Faults, alone"),
                ("failed", "runtime_test: Late.Crashes, alone"),
            ],
        )

    def test_nor_does_a_hang(self):
        self.write("kit/gtest.sh", (KIT / "gtest.sh").read_text() + "quiet_seconds=2\n")
        self.write("kit/run", (KIT / "run").read_text().replace("patience=10", "patience=1"))
        self.write("kit/tests/tune_test", "#!/bin/sh")
        self.write("kit/tests/kernels_test", "#!/bin/sh")
        self.run_kit("--stages", "tests", "--tests", "Hung.*:Late.Passes*", "--jobs", "1", "--seconds", "16")
        self.assertEqual(self.steps[0], ("counted", "runtime_test: 1 of 2 tests passed in shards"))
        self.assertEqual(self.steps[1], ("failed", "runtime_test: tests that failed, crashed or hung (1): Hung.Sleeps"))

    def test_only_some_failures_are_tried_again(self):
        self.run_kit("--stages", "tests", "--tests", "Many/*", "--jobs", "8")
        steps = [step for _, step in self.steps if step.startswith("runtime_test")]
        self.assertEqual(sum(step.endswith("alone") for step in steps), 16)
        self.assertEqual(len(steps), 19)


class Peers(KitTest):
    """The stand-in for torch_peers.py fails in a different way on each of some benchmarks."""

    def setUp(self):
        super().setUp()
        self.write("site/torch.py", "")
        self.write("site/triton.py", "")
        # Python looks for modules beside a script's real file.
        for name in ("bandwidth_peers.py", "matrix_peers.py"):
            self.write(f"kit/bench/{name}", (KIT / "bench" / name).read_text())
        self.write(
            "kit/bench/torch_peers.py",
            """import os, time
is_lost = False
def prepare(peer, benchmark, on_gpu):
    global is_lost
    print("a library's chatter")
    name = benchmark["benchmark"]
    if peer == "triton" and name in ("softmax", "textbook_gemm_256"): os._exit(1)
    if peer == "torch" and name == "cumsum_one_row": time.sleep(1000)
    is_lost |= peer == "torch.compile" and name == "row_cumsum"
    if is_lost: raise RuntimeError("an illegal memory access")
    return None, "1.0"
""",
        )

    def failures(self):
        return {(result["benchmark"], result["contender"]) for result in self.results if "error" in result}

    def test_a_failing_peer_costs_only_its_own_row(self):
        self.run_kit("--stages", "torch", "--benchmarks", "^(row_cumsum|softmax|rms_norm|textbook.*)$")
        self.assertEqual(len(self.results), 3 * 3 + 2, self.log)
        self.assertEqual(
            self.failures(), {("softmax", "triton"), ("textbook_gemm_256", "triton"), ("row_cumsum", "torch.compile")}
        )

    def test_so_does_one_that_hangs(self):
        def results_of(*command):
            environment = os.environ | {"TILEPP_DEVICE": "sim", "LD_LIBRARY_PATH": str(CUDA_LIBRARIES)}
            printed = subprocess.run(command, env=environment, capture_output=True, text=True, check=False).stdout
            return [json.loads(line) for line in printed.splitlines() if line.startswith("{")]

        bench = self.kit / "bench"
        self.write("description", json.dumps(results_of(bench / "kernel_bench", "--describe")[0]))
        names = ["cumsum_one_row", "sort_rows"]
        script = [sys.executable, "-B", bench / "bandwidth_peers.py", "--device", "sim", "--seconds", "3"]
        self.results = results_of(*script, "torch", self.folder / "description", *names)
        peers = ["--peer", "hung", "exec sleep 1000", "--peer", "fine", "echo {}; echo 1; exec cat"]
        self.results += results_of(bench / "kernel_bench", "--matrix", "gemm_256", "--peer-seconds", "1", *peers)
        self.assertEqual(len(self.results), 4)
        self.assertEqual(self.failures(), {("cumsum_one_row", "torch"), ("gemm_256", "hung")})


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[4:]])
