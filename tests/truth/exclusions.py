"""Mixes that leave no trace of the truth. A mix is never here because the proxy gets it wrong."""

import itertools

from tests.truth.intent import has_lookalikes

CUTS = {"cut_by_a_limit", "closed_after_a_limit", "cut_with_an_unknown_finish", "cut_with_a_normal_finish"}
ONE_ID = {"ids_reused", "call_ids_reused", "block_ids_reused"}
EXTRA_HEADER = {"name_on_every_delta", "header_twice", "header_again_at_the_end", "call_resent"}
EXTRA_OBJECT = {"closed_snapshots", "arguments_again", "placeholder_first"}
INDEX_LOST = {"indexes_missing", "indexes_reused", "indexes_shifting", "index_only_on_the_header"}
BLOCK_INDEX_LOST = {"block_indexes_missing", "block_indexes_reused"}
ITEM_ID_LOST = {"item_ids_rotated", "item_ids_reused", "item_ids_missing"}
OUTPUT_INDEX_LOST = {"output_indexes_reused", "output_indexes_shifting", "output_indexes_missing"}
BREAKS_OFF = {"connection_dropped", "failure_instead_of_the_rest", "line_damaged"}


def exclusion(draft):
    """The name of the first reason to leave the draft's mix out, if there is one."""
    mix, calls = set(draft.mix), draft.intended

    def has(*groups):
        """One fault of each group."""
        return all(mix & group for group in groups)

    nothing_ties_deltas = has({"ids_shifting"}) or has({"ids_missing"}, {"indexes_shifting"})
    has_no_places = has(INDEX_LOST | BLOCK_INDEX_LOST) or has(ITEM_ID_LOST, OUTPUT_INDEX_LOST)
    has_like_headers = has(ONE_ID) or has({"ids_missing", "ids_shifting"}, {"indexes_missing", "indexes_reused"})
    reasons = {
        # A second cut would hide the limit that explains the missing calls.
        "two endings": len(mix & CUTS) > 1,
        # The same id, name and arguments again are a resend, and longer ones a snapshot: both spell one call.
        "like calls with one id and no index": has(ONE_ID) and has_no_places and has_lookalikes(calls),
        # A resend may come on a new index. Only a different call under the same id shows that the id means nothing.
        "like calls with one id, before any other": has(ONE_ID) and has_lookalikes(calls[:2]),
        # Cut before its arguments, a call is a spare header of the one before, which the limit may then have struck.
        "a limit after a header that is like its neighbour's": has_like_headers
        and (has({"cut_by_a_limit"}) or has({"closed_after_a_limit"}, {"nothing_for_no_arguments"}))
        and any(first.name == later.name for first, later in itertools.pairwise(calls)),
        # A name and a whole object under an identity of their own are a sound further call.
        "a copy with an identity of its own": nothing_ties_deltas
        and (has({"call_resent"}) or has({"name_on_every_delta"}, EXTRA_OBJECT)),
        # So is a bare header, if the tool needs no arguments,
        "a spare header of a tool that needs no arguments": nothing_ties_deltas
        and has(EXTRA_HEADER)
        and any(call.may_be_empty for call in calls),
        # or if it has both a new id and a new index.
        "a spare header with a new id and index": has(
            {"ids_shifting", "ids_missing"}, {"indexes_shifting"}, EXTRA_HEADER | {"name_in_pieces"}
        ),
        # A name and then the name again are one call of a server that names every delta.
        "a call with no arguments, id or index before its namesake": has(
            {"nothing_for_no_arguments"}, {"ids_missing"}, INDEX_LOST
        )
        and any(first.name == later.name and not first.arguments for first, later in itertools.pairwise(calls)),
        # What follows a later call's header is soundly that call's, unless both are mid-JSON.
        "interleaved calls with no index": has(
            {"calls_interleaved"}, INDEX_LOST, EXTRA_OBJECT | {"header_twice", "name_in_pieces"}
        ),
        # A start that follows a start soundly ends a call without arguments.
        "blocks with no index and no stop": has({"blocks_all_start_first"}, BLOCK_INDEX_LOST, {"block_left_open"}),
        # That is a sound stream of the calls so far.
        "a body that ends after an early finish": has({"finish_comes_early"}, {"connection_dropped"}),
        # That is a whole call, and then a break in the next, which is how most streams break off.
        "a break between interleaved snapshots": has(
            {"calls_interleaved"},
            {"closed_snapshots"},
            {"connection_dropped", "error_instead_of_the_rest", "line_damaged"},
        ),
        # A valid done copy wins over the deltas. Only the final output shows that it was stale.
        "a stale done copy and no final output": has({"done_copy_stale"}, {"final_output_empty"})
        or has({"done_copy_stale", "arguments_done_stale"}, {"deltas_missing", "one_delta_lost"}, BREAKS_OFF)
        or has({"arguments_done_stale"}, {"item_done_missing", "done_copy_empty"}, {"final_output_empty"}),
        # `live` completes a closed call once the next has begun, so the stream is sound up to the correction.
        "a correction that `live` cannot wait for": draft.is_live
        and (
            has({"done_copy_stale"})
            or has({"arguments_done_stale"}, {"one_delta_lost"})
            or has({"calls_interleaved", "blocks_all_start_first"}, {"closed_snapshots"})
        ),
        # Only the very same call again could be told from one, and that is sound too.
        "a resend with no id": has({"ids_missing"}, {"call_resent"})
        or (has({"ids_missing"}, {"name_on_every_delta"}, {"arguments_again"}) and len(calls) == 1),
        # An equal object with no id, name or index of its own is the arguments again.
        "like calls with no identity": has({"name_comes_late"}, {"ids_missing"}, INDEX_LOST) and has_lookalikes(calls),
        # An item that shares neither id nor index with an earlier one is a sound further call.
        "items with no steady id or index": has(
            {"item_ids_rotated", "item_ids_missing"},
            {"call_ids_rotated", "call_ids_missing"},
            {"output_indexes_shifting"},
        ),
    }
    return next((name for name, holds in reasons.items() if holds), None)
