"""The same operations through each face. `face.person(name)` is pending, and `do(operation, **arguments)` calls."""

import teamnb.mcp
from rigs.mcp_client import McpClient

# For each operation: its Python method and its command. Arguments are in the order that both take them.
SPELLINGS = {
    "goal_set": ("set_goal", "goal-set"),
    "goal_share": ("share_goal", "goal-share"),
    "goal_close": ("close_goal", "goal-close"),
    "goal_publish": ("publish", "publish"),
    "member_admit": ("admit", "approve"),
    "member_deny": ("deny", "deny"),
    "member_state": ("set_state", "state"),
    "role_set": ("set_role", "role-set"),
    "role_propose": ("propose_role", "role-propose"),
    "role_approve": ("approve_role", "role-approve"),
    "role_deny": ("deny_role", "role-deny"),
    "role_update": ("update_role", "role-update"),
    "question_put": ("ask", "ask"),
    "request_answer": (None, "respond"),
    "status_read": ("status", "status"),
    "room_sync": ("sync", "sync"),
    "invitation_revoke": ("revoke", "revoke"),
    "room_leave": ("leave", "leave"),
    "room_hand_over": ("hand_over", "hand-over"),
    "room_archive": ("archive", "archive"),
}


class Python:
    """Methods, in a kernel that shares the home folder."""

    def __init__(self, parties):
        self.parties, self.room = parties, parties.room

    def owner(self):
        return self.caller(self.room)

    def person(self, name, role=None):
        return self.caller(self.parties.hub.join(self.room.invite(role=role, reusable=True), name=name))

    def caller(self, room):
        def do(operation, **arguments):
            if operation == "request_answer":
                return repr(room.request(arguments["request"]).answer(arguments["text"]))
            named = {"to": arguments.pop("to", None)} if operation == "goal_publish" else {}
            return repr(getattr(room, SPELLINGS[operation][0])(*arguments.values(), **named))

        return do


class Rpc(Python):
    """The same methods, from other home folders over mutual TLS."""

    def owner(self):
        return self.caller(self.parties.machine("owner").join(self.room.invite(myself=True), name="owner"))

    def person(self, name, role=None):
        return self.caller(self.parties.knock(name, role))


class Commands(Python):
    def caller(self, room):
        def do(operation, **arguments):
            option = f" --to {arguments.pop('to')}" if operation == "goal_publish" and "to" in arguments else ""
            words = " ".join(f'"{each}"' for each in arguments.values())
            return room.command(f"/team-{SPELLINGS[operation][1]} {words}{option}")

        return do


class Mcp(Python):
    """The `mcp` package's own client, on the server that `teamnb mcp` runs for a person."""

    def caller(self, room):
        client = self.parties.enter_context(McpClient(teamnb.mcp.as_person(room)))
        return lambda operation, **arguments: repr(
            client(operation.replace("question_put", "question_ask"), **arguments)
        )


FACES = [Python, Rpc, Commands, Mcp]
