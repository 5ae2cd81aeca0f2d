"""The timed workloads. Each returns a time for one run under the given tool."""

import json
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from measure import NATIVE, Tool


@dataclass(frozen=True)
class Workloads:
    programs: Path
    scratch: Path

    def small_command(self, name: str) -> list[str]:
        program = str(self.programs / "small_workloads")
        return [program, f"--benchmark_filter=^{name}/iterations", "--benchmark_format=json"]

    def small(self, name: str, tool: Tool) -> float:
        """Nanoseconds for each iteration."""
        variables = {"WORKLOAD_ITERATIONS": "20000"} if tool.is_slow else {}
        _, output = tool.run(self.small_command(name), **variables)
        return float(json.loads(output)["benchmarks"][0]["real_time"])

    def erlang(self, tool: Tool) -> float:
        if not (self.scratch / "erlang_work.beam").exists():
            source = Path(__file__).with_name("erlang_work.erl")
            NATIVE.run(["erlc", "-o", str(self.scratch), str(source)])
        work = ["-run", "erlang_work", "main", str(self.scratch), "80000"]
        # Idle schedulers that spin would take the CPUs from those with work.
        schedulers = ["+S", "4:4", "+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none"]
        return tool.run(["erl", *schedulers, "-noshell", "-pa", str(self.scratch), *work])[0]

    def rocksdb(self, tool: Tool) -> float:
        database = self.scratch / "rocksdb"
        shutil.rmtree(database, ignore_errors=True)
        options = ["--benchmarks=fillseq,readrandom", "--threads=4", "--num=100000", "--seed=1"]
        return tool.run(["db_bench", *options, "--compression_type=none", f"--db={database}"])[0]

    def memcached(self, tool: Tool) -> float:
        """Timed at the client: the server only notices a signal on its one-second tick."""
        socket = self.scratch / "memcached.socket"
        socket.unlink(missing_ok=True)
        server = tool.start(["memcached", "-t", "4", "-u", self.scratch.owner(), "-s", str(socket)])
        try:
            while not socket.exists() and server.poll() is None:
                time.sleep(0.02)
            time.sleep(0.1)
            _, output = NATIVE.run([str(self.programs / "memcached_client"), str(socket), "4000"])
        finally:
            server.terminate()
            server.communicate()
        return float(output.split()[1])
