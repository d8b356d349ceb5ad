"""Unmodified programs give their native results, with nothing added on standard error."""

from pathlib import Path

import pytest

from tests.support.identity import as_both_users
from tests.support.programs import Programs
from tests.support.runner import Comparison

pytestmark = [as_both_users, pytest.mark.also_under("kvm")]

# Each script, and its output.
SCRIPTS = {
    "coreutils pipeline": (
        "seq 50000 | sort -r | sed s/1/x/ | grep -v 7 | tr x 1 | sort -n | uniq | tee kept | tail -n 1; wc -l <kept",
        "50000\n32805\n",
    ),
    "early reader": ("yes | head -n 2; echo $?", "y\ny\n0\n"),
    "file management": (
        "mkdir -p a/b; echo hi >a/b/f; ln -s b/f a/link; chmod 600 a/b/f; cp -r a c; mv c d; rm -r a;"
        "touch -d @1000 d/b/f; find d | sort; stat -c '%a %s %Y' d/b/f; ls d; cat d/link",
        "d\nd/b\nd/b/f\nd/link\n600 3 1000\nb\nlink\nhi\n",
    ),
    "archives": (
        "mkdir in out; seq 20000 >in/n; tar czf t.tgz in; tar xzf t.tgz -C out; diff -r in out/in && echo same",
        "same\n",
    ),
    "parallel jobs": (
        "seq 20 | xargs -P 4 -n 1 expr 1 + | sort -n | tail -n 1; (exit 4) & wait $!; echo $?",
        "21\n4\n",
    ),
    "timeout": ("timeout 0.1 sleep 20; echo $?", "124\n"),
    "bash substitutions": (
        "bash -c 'paste <(seq 2) <(seq 3 4); read word <<<here; echo $word'",
        "1\t3\n2\t4\nhere\n",
    ),
    "awk": (
        """seq 1000 | awk '{ sum[$1 % 2] += $1 } END { for (key in sum) print key, sum[key] | "sort" }'""",
        "0 250500\n1 250000\n",
    ),
    "perl": (
        """seq 100 | perl -MList::Util=sum -MPOSIX -e '
            my $total = sum(<STDIN>);
            if (open(my $child, "-|")) { print "child said ", <$child> } else { print "$total\\n"; exit }
            print `echo backticks`, floor(2.5), "\\n"'""",
        "child said 5050\nbackticks\n2\n",
    ),
    "sqlite3": (
        "sqlite3 db 'create table t (n); insert into t select value from generate_series(1, 20000)';"
        "sqlite3 db 'create index i on t (n); begin; delete from t; rollback; vacuum';"
        "sqlite3 db 'select count(*), max(n) from t; pragma integrity_check'",
        "20000|20000\nok\n",
    ),
    "static busybox": (
        'busybox sh -c \'busybox seq 3000 | busybox gzip >n.gz; busybox zcat n.gz | busybox awk "END { print NR }";'
        "busybox mkdir d; busybox mv n.gz d; busybox find . -type f'",
        "3000\n./d/n.gz\n",
    ),
}


@pytest.mark.parametrize(("script", "output"), SCRIPTS.values(), ids=[name.replace(" ", "_") for name in SCRIPTS])
@pytest.mark.always_under("kvm")
def test_shell_scripts_give_native_results(script: str, output: str, same_as_native: Comparison) -> None:
    assert same_as_native("sh", "-c", script).output == output


def test_a_static_program_can_be_the_first_one(same_as_native: Comparison) -> None:
    assert same_as_native("busybox", "rev", text="static\n").output == "citats\n"


@pytest.mark.parametrize(
    ("part", "output"),
    [
        pytest.param("threads", "2646700\n", id="threads"),
        pytest.param("subprocesses", "49999 0\n3\n-15\nNo such file or directory\n", id="subprocess"),
        pytest.param("database", "40 780\n", id="sqlite3"),
        pytest.param("event_loop", "ONE TWO THREE\n", id="asyncio"),
    ],
)
def test_python_gives_native_results(
    part: str, output: str, programs: Programs, sources: Path, same_as_native: Comparison
) -> None:
    assert same_as_native("python3", programs.copy(sources / "python_workload.py"), part).output == output


def test_gcc_builds_the_native_binary_and_it_runs(
    programs: Programs, sources: Path, same_as_native: Comparison
) -> None:
    script = f"gcc -O2 {programs.copy(sources / 'primes.c')} -lm -o primes && ./primes && sha256sum primes"
    assert same_as_native("sh", "-c", script).output.startswith("1229 primes\n")
