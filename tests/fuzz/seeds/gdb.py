"""Every packet that the stub knows, after each kind of stop."""

from collections.abc import Iterator

from tests.fuzz.seeds.steps import step, text, words_of

_PACKET, _RAW = range(2)
_STOP_KINDS = 8
_WORDS = words_of("gdb")
_CODE, _DATA = "1fffffff0", "1fffffff1"

_CONVERSATIONS = (
    ("qSupported", "?", "qAttached", "qfThreadInfo", "qsThreadInfo", "Hg3", "Hc-1", "T2", "vCont?", "k"),
    ("qXfer:features:read:target.xml:0,fff", "qXfer:auxv:read::8,8", "qXfer:exec-file:read:2:0,ff"),
    ("g", "G{0}{0}{0}", "Hg2", "g", "G{1}", "{1}{1}{1}{1}{1}"),
    (f"Z0,{_CODE}010,1", f"m{_CODE}000,20", f"M{_CODE}00f,2:90c3", f"z0,{_CODE}010,1", f"m{_DATA}ff0,ffff"),
    (f"Z0,{_DATA}000,1", "QCatchSyscalls:1;3b;200", "vCont;s:3;C0b:4;c:-1", "QCatchSyscalls:1", "vCont;S02", "D"),
)


def seeds() -> Iterator[bytes]:
    for packets in _CONVERSATIONS:
        conversation = b"".join(step(_PACKET, rest=text(packet, _WORDS)) for packet in packets)
        yield from (step(kind, 10) + conversation + step(_RAW, rest=b"+$?#00\3") for kind in range(_STOP_KINDS))
