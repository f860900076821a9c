"""What is behind a handle, for faces. It is kept off the handles, where a user would find it with Tab."""

lazy from teamnb.api.engine import Engine
lazy from teamnb.api.hub import Hub
lazy from teamnb.api.room import Room
lazy from teamnb.api.seat import Seat


def seat_of(room: Room) -> Seat:
    return room._seat


def engine_of(hub: Hub) -> Engine:
    return hub._engine
