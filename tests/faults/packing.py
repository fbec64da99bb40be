"""`kill -9` while the packed index is being built."""

import random
import uuid
from collections import Counter

from kapacitor_server.search.keyword.packed_reader import PackedIndex
from kapacitor_server.search.keyword.packing import LEAST_CHANGES
from tests.faults.cluster import Traffic, cluster, numbered_texts, repeating
from tests.support.servers import wait_for

_WORDS = 30
_IS_PACKING = """
    SELECT 1 FROM pg_stat_activity WHERE xact_start IS NOT NULL AND pid <> pg_backend_pid()
    AND (query LIKE '%%tsvector_to_array(tsv), '' ''%%' OR query LIKE '%%INTO packed_blocks%%')"""
_UNPACKED = "SELECT count(*), (SELECT count(*) FROM packed_segments WHERE is_erased) FROM passage_changes"
_HOLDING = "SELECT id FROM passages WHERE tenant_id = :tenant AND tsv @@ :lexeme::text::tsquery"


def kills(options):
    rng, killed = random.Random(options.seed), Counter()
    with cluster(packed_from_events=0) as running:
        traffic, importer = Traffic(running, options.seed), running.member("importer")
        with repeating(*traffic.clients):
            for number in range(options.kills // 5):
                sessions = [importer[0].upload(*numbered_texts(rng, 1500), session_id=uuid.uuid4()) for _ in range(3)]
                importer[0].api("DELETE", f"/sessions/{sessions[0]}")
                wait_for(lambda: running.postgres.admin(_IS_PACKING), what="a segment to be under way")
                kind = ("servers", "PostgreSQL")[number % 2]
                victims = running.servers if kind == "servers" else [running.postgres]
                for victim in victims:
                    victim.kill()
                for victim in victims:
                    victim.start()
                wait_for(running.servers[0].is_ready)
                killed[kind] += 1
        outcome = traffic.verify()
        importer[0].upload("One more, so that the server looks after this tenant")
        wait_for(lambda: running.team.sql(_UNPACKED)[0] < (LEAST_CHANGES, 1), 300, "the packed index")
        wait_for(lambda: not running.team.sql(_UNPACKED)[0][1], what="erased segments to be packed again")
        postings = running.team.do(_compare_with_gin, rng.sample(range(5000), _WORDS))
        running.assert_index_agrees()
    return f"Killed in mid-segment {dict(killed)}. {outcome}; {postings:,} postings of {_WORDS} words equal the tsvectors'."


async def _compare_with_gin(ctx, word_numbers):
    lexemes = [f"{ctx.caller.tenant_id:x}/w{number}" for number in word_numbers]
    async with ctx.read() as tx:
        packed = await PackedIndex.open(tx)
        masks = await packed.holding_any([[lexeme] for lexeme in lexemes])
        for lexeme, mask in zip(lexemes, masks, strict=True):
            expected = set(await tx.column(_HOLDING, lexeme=f"'{lexeme}'")).difference(packed.unpacked_ids)
            assert expected and set(packed.layout.ids[mask].tolist()) == expected, lexeme
    return sum(int(mask.sum()) for mask in masks)
