"""Carrying out one run, whatever kind of member it is for."""

import asyncio

from teamnb.agents.code import Outside
from teamnb.agents.functions import run_function
from teamnb.agents.scene import Stage, describe, ending_for, traceback_of
from teamnb.domain.errors import StoreError
from teamnb.domain.records import Claim, Ending
lazy from teamnb.agents.loop import run_model


async def perform(stage: Stage, claim: Claim) -> Ending | None:
    """How the run ended, or None if it has been ended already. Only a cancellation gets out."""
    limit = stage.channel.store.settings.run_timeout
    try:
        if limit is None:
            return await _work(stage, claim)
        try:
            async with asyncio.timeout(limit) as deadline:
                return await _work(stage, claim)
        except TimeoutError:
            if not deadline.expired():
                raise
            return Ending("timeout", f"The run took more than {limit:g} s, which is run_timeout.")
    except StoreError as error:
        # It costs an attempt, or the member's side effects could be repeated without end.
        return Ending("temporary_failure", describe(error), traceback_of(error))
    except BaseException as error:
        task = asyncio.current_task()
        if isinstance(error, GeneratorExit) or (task and task.cancelling()):
            raise
        return ending_for(error)


async def _work(stage: Stage, claim: Claim) -> Ending | None:
    if function := stage.outfit.code(claim.member).function:
        if isinstance(function, Outside):
            return await function.perform(stage, claim)
        return await run_function(stage, claim, function)
    return await run_model(stage, claim)
