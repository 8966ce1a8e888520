"""Work that is cut short raises the error of its cut, and any other cancellation stays one."""

import asyncio

import pytest

from toolstitch.proxy.timers import Scope


async def test_the_first_cut_stands_and_the_task_goes_on():
    async def work():
        with Scope() as scope:
            scope.cut(KeyError())
            scope.cut(ValueError())
            await asyncio.Event().wait()

    with pytest.raises(KeyError):
        await work()
    assert asyncio.current_task().cancelling() == 0


async def test_a_cut_does_not_strike_after_its_scope_or_once_it_is_spared():
    with Scope() as scope:
        scope.cut(KeyError())
    with Scope() as scope:
        scope.cut(KeyError())
        scope.spare()
        await asyncio.sleep(0.01)
    assert asyncio.current_task().cancelling() == 0


@pytest.mark.parametrize("order", [1, -1])
async def test_an_inner_cut_does_not_hide_an_outer_one(order):
    async def work():
        with Scope() as outer, Scope() as inner:
            for scope, error in [(outer, KeyError()), (inner, ValueError())][::order]:
                scope.cut(error)
            await asyncio.Event().wait()

    with pytest.raises(KeyError):
        await work()


async def test_a_cut_does_not_hide_a_cancellation():
    async def work():
        with Scope() as scope:
            scope.cut(KeyError())
            asyncio.get_running_loop().call_soon(task.cancel)
            await asyncio.Event().wait()

    task = asyncio.create_task(work())
    await asyncio.wait([task])
    assert task.cancelled()
