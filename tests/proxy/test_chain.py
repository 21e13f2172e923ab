from hypothesis import given
from hypothesis import strategies as st

from elbowroom.formats.replies import MessageKey
from elbowroom.proxy.chain import chain_of

few = st.lists(st.sampled_from("ab"), max_size=2).map(tuple)
keys = st.lists(
    st.builds(
        MessageKey, st.sampled_from(["system", "assistant", "other"]), st.sampled_from(["", "x"]), few, few
    ),
    max_size=8,
)


def facts(chain):
    turns = [
        (turn.start, turn.end, turn.place, turn.bare_key, turn.key, turn.lead_in_keys) for turn in chain.turns
    ]
    return chain.root, chain.tip, turns, list(chain.keys), chain.sizes


@given(keys, keys, keys)
def test_an_earlier_chain_only_saves_work(shared, before, after):
    earlier = chain_of(shared + before)
    for _ in range(2):
        assert facts(chain_of(shared + after, earlier)) == facts(chain_of(shared + after))
