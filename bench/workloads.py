"""The timed workloads. Each returns a time for one run under the given tool."""

import contextlib
import json
import re
import shutil
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

from measure import LONGEST_RUN_SECONDS, NATIVE, Tool, finish


@contextlib.contextmanager
def serving(
    tool: Tool,
    command: Sequence[str],
    is_ready: Callable[[], bool],
    stop: Callable[["Popen[str]"], None] = Popen.terminate,
) -> Iterator[None]:
    server = tool.start(command)
    try:
        deadline = time.monotonic() + LONGEST_RUN_SECONDS
        while not is_ready():
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start under {tool.name}")
            time.sleep(0.02)
        time.sleep(0.1)
        yield
    finally:
        stop(server)
        finish(server)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@dataclass(frozen=True)
class Workloads:
    programs: Path
    scratch: Path

    def missing_for(self, workload: str) -> str | None:
        needs = {
            "erlang": "erl",
            "rocksdb": "db_bench",
            "digests": str(self.programs / "digests"),
            "memcached": "memcached",
            "mariadb": "sysbench",
            "apache": "ab",
        }
        program = needs.get(workload.split("_")[0])
        return program if program and not shutil.which(program) else None

    def small_command(self, name: str) -> list[str]:
        program = str(self.programs / "small_workloads")
        return [program, f"--benchmark_filter=^{name}/iterations", "--benchmark_format=json"]

    def small(self, name: str, tool: Tool) -> float:
        """Nanoseconds for each iteration."""
        variables = {"WORKLOAD_ITERATIONS": "20000"} if tool.is_slow else {}
        _, output = tool.run(self.small_command(name), **variables)
        return float(json.loads(output[output.index("{") :])["benchmarks"][0]["real_time"])

    def erlang(self, tool: Tool) -> float:
        if not (self.scratch / "erlang_work.beam").exists():
            source = Path(__file__).with_name("erlang_work.erl")
            NATIVE.run(["erlc", "-o", str(self.scratch), str(source)])
        work = ["-run", "erlang_work", "steady", "1500000"]
        # Idle schedulers that spin would take the CPUs from those with work.
        schedulers = ["+S", "2:2", "+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none"]
        return tool.run(["erl", *schedulers, "-noshell", "-pa", str(self.scratch), *work])[0]

    def rocksdb_shard(self, tool: Tool) -> float:
        """Four threads read through a block cache that has one lock."""
        database = self.scratch / "one_shard"
        options = ["db_bench", "--num=20000", "--seed=1", "--compression_type=none", f"--db={database}"]
        if not database.exists():
            NATIVE.run([*options, "--benchmarks=fillseq,compact"])
        reading = ["--benchmarks=readrandom", "--use_existing_db", "--threads=4", "--reads=250000"]
        _, output = tool.run([*options, *reading, "--cache_numshardbits=0"])
        return 1e6 / float(re.findall(r"micros/op ([0-9]+) ops/sec", output)[0])

    def digests(self, tool: Tool) -> float:
        return float(tool.run([str(self.programs / "digests")])[1].split()[-1])

    def memcached(self, keys: int, tool: Tool) -> float:
        """Timed at the client. The server would only notice SIGTERM on its one-second tick."""
        path = self.scratch / "memcached.socket"
        path.unlink(missing_ok=True)
        command = ["memcached", "-t", "4", "-u", self.scratch.owner(), "-s", str(path)]
        with serving(tool, command, path.exists, Popen.kill):
            _, output = NATIVE.run([str(self.programs / "memcached_client"), str(path), "1000", str(keys)])
        return float(output.split()[1])

    def memcached_one_key(self, tool: Tool) -> float:
        return self.memcached(1, tool)

    def memcached_many_keys(self, tool: Tool) -> float:
        return self.memcached(10_000, tool)

    def short_programs(self, tool: Tool) -> float:
        """A script starts 2,000 programs that do nothing, but for every fourth, which takes a lock."""
        for earlier in self.scratch.glob("report*"):
            earlier.unlink()
        script = "for i in $(seq 500); do /bin/true; /bin/true; /bin/true; $0; done"
        return tool.run(["sh", "-c", script, str(self.programs / "one_lock")])[0]

    def mariadb(self, tool: Tool) -> float:
        """Eight clients update and read one small table."""
        data, path = self.scratch / "mariadb", self.scratch / "mariadb.socket"
        options = ["--no-defaults", f"--datadir={data}", f"--user={self.scratch.owner()}"]
        server = ["mariadbd", *options, f"--socket={path}", "--skip-networking"]
        server += ["--skip-grant-tables", "--innodb-flush-log-at-trx-commit=0"]
        client = ["sysbench", "oltp_read_write", f"--mysql-socket={path}", "--mysql-db=test"]
        if not data.exists():
            NATIVE.run(["mariadb-install-db", *options])
            with serving(NATIVE, server, path.exists):
                NATIVE.run([*client, "prepare"])
        with serving(tool, server, path.exists):
            return NATIVE.run([*client, "--threads=8", "--events=3000", "--time=0", "run"])[0]

    def apache(self, tool: Tool) -> float:
        """One process, whose listener hands each request to one of 16 threads."""
        port = free_port()
        (self.scratch / "page").write_text("served")
        self.scratch.chmod(0o755)
        configuration = self.scratch / "apache.conf"
        modules = "/usr/lib/apache2/modules"
        configuration.write_text(
            f"LoadModule mpm_event_module {modules}/mod_mpm_event.so\n"
            f"LoadModule authz_core_module {modules}/mod_authz_core.so\n"
            f"ServerName localhost\nListen 127.0.0.1:{port}\nDocumentRoot {self.scratch}\n"
            "PidFile pid\nErrorLog log\nUser nobody\nMaxKeepAliveRequests 0\n"
            "ServerLimit 1\nThreadsPerChild 16\nMaxRequestWorkers 16\n"
        )
        command = ["apache2", "-DFOREGROUND", "-d", str(self.scratch), "-f", str(configuration)]
        with serving(tool, command, lambda: listens(port)):
            _, output = NATIVE.run(["ab", "-k", "-c8", "-n50000", f"http://127.0.0.1:{port}/page"])
        return float(re.findall(r"Time taken for tests: +([0-9.]+)", output)[0])
