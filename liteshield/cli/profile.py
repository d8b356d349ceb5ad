"""The `profile` commands."""

from liteshield.cli.formats import export_profile, import_profile
from liteshield.cli.options import Group
from liteshield.cli.record import record
from liteshield.cli.review import diff, merge
from liteshield.cli.scan import scan

app = Group(
    "profile",
    [record, scan, import_profile, export_profile, merge, diff],
    help="Record, convert, unite and compare policies.",
)
