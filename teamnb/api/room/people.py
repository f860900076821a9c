"""The people in a room: inviting and admitting them, their roles, and leaving."""

from typing import Literal

from teamnb.api.agent import Named
from teamnb.api.arguments import name_of, text_of
from teamnb.api.invitation import Invitation
from teamnb.api.request import Request
from teamnb.api.room.base import RoomBase
from teamnb.api.watching import until
from teamnb.domain.states import PRESENT
from teamnb.operations import departures, invitations, membership, requests, roles
from teamnb.operations.membership import Membership
from teamnb.operations.roles import Role


class People(RoomBase):
    @property
    def me(self) -> Membership:
        """Your own `.name`, `.role` and `.state` here: all that you can read while you are `pending`."""
        return self._call(membership.membership_read)

    def admitted(self, timeout: float | None = None) -> bool:
        """Wait for the owner to decide on you. True once you are in."""
        until(self._seat, lambda: self.me.state != "pending", timeout)
        return self.me.state in PRESENT

    def invite(
        self,
        *,
        role: str | None = None,
        name: str | None = None,
        hours: float = 168,
        reusable: bool = False,
        myself: bool = False,
    ) -> Invitation:
        """Make a letter for `teamnb.join`. For someone on another machine, call `hub.serve()` first.

        Args:
            role: What they will be once you admit them; `contributor` if unset.
            name: The only name that they may join with.
            hours: How long the letter lasts. It can be used once.
            reusable: Make a token instead, which never expires, for any kernel that shares this home folder.
            myself: Make a letter that signs you in, as the owner, from another machine.
        """
        return Invitation(self._seat, *self._call(invitations.invitation_create, role, name, reusable, myself, hours))

    def invitations(self) -> list[Invitation]:
        """Every token and letter, oldest first."""
        return [Invitation(self._seat, row.id) for row in self._call(invitations.invitation_list)]

    def revoke(self, invitation: Invitation | int) -> None:
        """Revoke a token or letter, or the one with this id."""
        self._call(invitations.invitation_revoke, invitation.id if isinstance(invitation, Invitation) else invitation)

    def admit(self, name: str) -> None:
        """Let a pending member in. They are also in `room.requests()`."""
        self._call(membership.member_admit, text_of(name, "A name"))

    def deny(self, name: str, why: str = "") -> None:
        """Turn a pending member away."""
        self._call(membership.member_deny, text_of(name, "A name"), text_of(why, "The reason"))

    def request(self, id: int) -> Request:
        """A request, open or not, by its id."""
        return Request(self._seat, self._call(requests.request_read, id))

    def roles(self) -> list[Role]:
        """The built-in roles, then the custom ones."""
        return self._call(roles.role_list)

    def set_role(self, role: str, member: Named | None = None) -> None:
        """Take a built-in or approved role. Only the owner sets another member's, or makes a supervisor."""
        self._call(roles.role_set, role, None if member is None else name_of(member, "member"))

    def propose_role(self, name: str, description: str = "") -> Request:
        """Ask the owner for a custom role, which has a contributor's rights. If it is approved, it is yours."""
        return self.request(self._call(roles.role_propose, name, text_of(description, "The description")))

    def approve_role(self, name: str) -> None:
        """Approve a proposed role."""
        self._call(roles.role_approve, name)

    def deny_role(self, name: str, why: str = "") -> None:
        """Deny a proposed role."""
        self._call(roles.role_deny, name, text_of(why, "The reason"))

    def update_role(self, name: str, description: str) -> None:
        """Change a custom role's description."""
        self._call(roles.role_update, name, text_of(description, "The description"))

    def set_state(self, state: Literal["idle", "active"]) -> None:
        """Tell the others that you have nothing left to do, or that you are at work again."""
        self._call(membership.member_state, state)

    def leave(self) -> None:
        """Leave, with the agents you brought. The owner must hand over first."""
        self._call(departures.room_leave)

    def hand_over(self, to: Named) -> None:
        """Make another person the owner. You become a supervisor."""
        self._call(membership.room_hand_over, name_of(to, "to"))

    def archive(self) -> None:
        """Put a closed room away. It stays readable."""
        self._call(membership.room_archive)

    def destroy(self) -> None:
        """Delete the room and all its records for good, and revoke its invitations. Workspaces stay."""
        self._call(membership.room_destroy)
