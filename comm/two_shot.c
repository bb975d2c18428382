/* The two-shot all-reduce moves as many bytes as the ring, but in two steps however many ranks there are. First each
 * rank fetches its own chunk from all the others and adds them up; then it hands the sum to all. With mappings, one
 * kernel does both, between two barriers:
 *
 *     barrier     every rank's buffer is ready, and may be overwritten
 *     sum         rank 1:  x = a[1] + b[1] + c[1];  a[1] = b[1] = c[1] = x        a, b and c lie on ranks 0, 1 and 2
 *     barrier     every sum has arrived, and nobody reads this rank's buffer any more
 *
 * The first shot alone is a reduce-scatter, and the second an all-gather. A chunk is added up in the order in which the
 * ring would visit the ranks, so the result has the ring's bits, and timing may choose between the two. */
#include "comm/mesh.h"

/* The rank whose contribution is term number `term` in the sum of `owner`'s chunk. */
static int rank_of_term(const Group *world, Shots shots, int owner, int term) {
    return shots.in_rank_order ? term : world->ring_order[(world->ring_position[owner] + 1 + term) % world->size];
}

static void enter_contributions(Rank *me, const Mesh *mesh, Buffer buffer) {
    int ranks = mesh->world->size;
    PartChecksumArgs args = {.data = (uint32_t *)buffer.data, .checksums = me->ledger->sent, .part_count = ranks};
    for (int rank = 0; rank < ranks; rank++)
        args.bounds[rank + 1] = args.bounds[rank] + buffer_words(buffer_part(buffer, rank, ranks));
    mesh_launch(me, mesh, CHECKSUM_CHUNKS, &args, args.bounds[1], false);
}

static void enter_whole(Rank *me, const Mesh *mesh, Buffer buffer, uint64_t *entry) {
    PartChecksumArgs args = {
        .data = (uint32_t *)buffer.data, .checksums = entry, .bounds = {0, buffer_words(buffer)}, .part_count = 1};
    mesh_launch(me, mesh, CHECKSUM_CHUNKS, &args, args.bounds[1], false);
}

/* A sum that is spoilt on its way out leaves the replicas unequal, which shows. Gathered weights or factors that are
 * spoilt go into the next gradient and are then overwritten, so they too are entered in the ledgers. */
static void over_mappings(Rank *me, const Mesh *mesh, Buffer buffer, Shots shots) {
    int ranks = mesh->world->size, own = me->index;
    const MeshWindow *window = mesh_window(mesh, own, buffer);
    Buffer chunk = buffer_part(buffer, own, ranks);
    ptrdiff_t offset = chunk.data - window->data[own];

    SumArgs args = {.words = buffer_words(chunk), .precision = mesh->precision};
    for (int term = 0; term < (shots.sums ? ranks : 1); term++) {
        int from = shots.sums ? rank_of_term(mesh->world, shots, own, term) : own;
        args.sources[args.source_count++] = (uint32_t *)(window->data[from] + offset);
    }
    for (int ahead = shots.sums ? 0 : 1; ahead < (shots.gathers ? ranks : 1); ahead++)
        args.targets[args.target_count++] = (uint32_t *)(window->data[(own + ahead) % ranks] + offset);
    if (shots.sums && mesh->checked) {
        args.checksum = &me->ledger->received;
        args.checked_count = ranks;
        enter_contributions(me, mesh, buffer);
    }

    int kernel = !shots.sums ? COPY_TO_OTHERS : shots.gathers ? SUM_INTO_ALL : SUM_INTO_OWN;
    mesh_barrier(me, mesh, false);
    mesh_launch(me, mesh, kernel, &args, args.words, true);
    mesh_barrier(me, mesh, true);
    if (!shots.sums && mesh->checked) {
        enter_whole(me, mesh, chunk, &me->ledger->sent_to_all);
        enter_whole(me, mesh, buffer, &me->ledger->received);
    }
}

/* Without mappings each shot goes through pinned memory, in rounds of one piece of every chunk. Two stages take turns,
 * so that one round's downloads run beside the uploads of the round before:
 *
 *     send stream      download 0           download 1           download 2
 *     rank's stream               barrier   upload 0    barrier  upload 1    barrier ...
 *
 * Download 2 may reuse the first stage because every rank has finished upload 0 before it joins the second barrier. */
typedef struct {
    Rank *me;
    const Mesh *mesh;
    Buffer buffer;
    Shots shots;
    int index, count;
} Round;

static Buffer piece_in(const Round *round, int owner) {
    return buffer_part(buffer_part(round->buffer, owner, round->mesh->world->size), round->index, round->count);
}

/* Each owner's part of a stage has room for a piece from every rank. */
static char *stage_for(const Round *round, int owner, int sender) {
    int ranks = round->mesh->world->size;
    return round->mesh->stages +
           (size_t)((round->index % 2 * ranks + owner) * ranks + sender) * round->mesh->piece_bytes;
}

static void download(const Round *round, int owner) {
    Rank *me = round->me;
    Buffer piece = piece_in(round, owner);
    mesh_copy(me, round->mesh, stage_for(round, owner, me->index), piece.data, buffer_words(piece), me->send_stream);
}

static void download_contributions(const Round *round) {
    for (int owner = 0; owner < round->mesh->world->size; owner++)
        if (owner != round->me->index) download(round, owner);
}

static void upload_and_sum(const Round *round) {
    Rank *me = round->me;
    const Mesh *mesh = round->mesh;
    int own = me->index;
    Buffer piece = piece_in(round, own);
    if (piece.count == 0) return;

    SumArgs args = {.targets = {(uint32_t *)piece.data},
                    .words = buffer_words(piece),
                    .target_count = 1,
                    .precision = mesh->precision};
    for (int term = 0; term < mesh->world->size; term++) {
        int from = rank_of_term(mesh->world, round->shots, own, term);
        args.sources[args.source_count++] = (uint32_t *)(from == own ? piece.data : stage_for(round, own, from));
    }
    mesh_launch(me, mesh, SUM_INTO_OWN, &args, args.words, false);
}

static void upload_chunks(const Round *round) {
    for (int owner = 0; owner < round->mesh->world->size; owner++) {
        Buffer piece = piece_in(round, owner);
        if (owner != round->me->index)
            mesh_copy(round->me, round->mesh, piece.data, stage_for(round, owner, owner), buffer_words(piece),
                      round->me->stream);
    }
}

/* Enough for each piece to fit. A few more hide the first download and the last upload, if the pieces stay large. */
static int count_rounds(const Mesh *mesh, Buffer buffer) {
    enum { PIPELINE_ROUNDS = 8, SMALL_PIECE_BYTES = 128 << 10 };
    int64_t chunk_bytes = (int64_t)largest_part_bytes(buffer, mesh->world->size);
    return (int)larger(divide_up(chunk_bytes, (int64_t)mesh->piece_bytes),
                       smaller(PIPELINE_ROUNDS, chunk_bytes / SMALL_PIECE_BYTES));
}

static void through_the_host(Rank *me, const Mesh *mesh, Buffer buffer, Shots shots, bool sums) {
    Round round = {me, mesh, buffer, shots, .count = count_rounds(mesh, buffer)};
    rank_begin(me);
    for (; round.index < round.count; round.index++) {
        if (sums) download_contributions(&round);
        else download(&round, me->index);
        rank_end(me); /* or the barrier announces pieces that have not arrived */
        mesh_barrier(me, mesh, false);
        if (round.index + 1 < round.count) rank_begin(me); /* or the next download overwrites a stage in use */
        if (sums) upload_and_sum(&round);
        else upload_chunks(&round);
    }
    mesh_barrier(me, mesh, false); /* or the next collective's first download does */
}

void mesh_two_shot(Rank *me, const Mesh *mesh, Buffer buffer, Shots shots) {
    if (!mesh->staged) over_mappings(me, mesh, buffer, shots);
    if (mesh->staged && shots.sums) through_the_host(me, mesh, buffer, shots, true);
    if (mesh->staged && shots.gathers) through_the_host(me, mesh, buffer, shots, false);
}
