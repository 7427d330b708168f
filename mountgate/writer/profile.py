"""What the rest of mountgate needs to know of the writer profile."""

from mountgate.pods import IN_NODE
from mountgate.trial.profile import Profile
from mountgate.writer.hazards import Update
from mountgate.writer.options import WriterOptions
from mountgate.writer.search import UpdateSearch

PROFILE = Profile(
    "writer",
    subject_options=[WriterOptions],
    searches=[UpdateSearch],
    tables={"payloads/update/": Update},
    in_node=[*IN_NODE, "mountgate.writer.midway", "mountgate.writer.open_files"],
)
