"""The columns of the frames that are worked out in Python."""

from teamnb.operations.table_columns import Column

STEP = (
    Column("position", "id", "", "Its place in its context, from 0."),
    Column("role", "word", "", "`user`, `assistant`, `thinking`, `tool_call`, `tool` (a result) or `summary`."),
    Column("text", "text", "", "The text as the model was sent it, or as it answered."),
    Column("tool", "word", "", "The tool of a call or a result."),
    Column("arguments", "json", "", "The arguments of a call."),
    Column("images", "list", "", "The paths, in the home folder, of images sent with the text."),
)

TRANSCRIPT = (
    *STEP,
    Column("run", "count", "", "The run that added it."),
    Column("task", "count", "", "The task; missing for a reply to a message."),
    Column("context", "count", "", "For an isolated task's context, that task; missing for the continuing one."),
    Column("retired", "flag", "", "Whether a summary now stands in for it."),
)

FOREIGN = (
    Column("conversation", "id", "", "The conversation, numbered from 0 in the order read."),
    Column("position", "id", "", "The message's place in it, from 0."),
    Column("sender", "word", "", "The message's `name` or `source`; else the tool for a result; else its role."),
    Column("role", "word", "", "As in the file, in lower case. For AutoGen: `system`, `user`, `assistant` or `tool`."),
    Column("text", "text", "", "The content; of a list of parts, the text ones. Missing if there is none."),
    Column("tool_calls", "list", "", "The calls that it makes, each a dict of `id`, `name` and `arguments`."),
    Column("tool", "word", "", "The tool that it calls, or whose result it is; several are joined with commas."),
    Column("tool_call_id", "text", "", "The id of the call whose result it is. Logs do reuse these."),
    Column("file", "word", "", "The file, relative to the folder if one was given."),
    Column("key", "word", "", "Where in its record the conversation was, such as `traj`; missing if it was bare."),
    Column("record", "json", "", "The other fields of its record, such as a score."),
    Column("raw", "json", "", "The whole message, as it was in the file."),
)
