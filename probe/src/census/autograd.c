// Follows the true edges of an autograd graph. What its nodes have saved is found later, by scanning them.
#include "autograd.h"

#include "mappings.h"
#include "sizes.h"
#include "torch.h"

// Every node counts as this much further than the head, which is how whymem tells a graph from a gradient.
#define NODE_HOPS BUFFER_HOPS

static struct array pending; // nodes whose edges are still to be followed

struct walk {
    uint32_t owner, yielding; // it takes over the nodes of the second, if there is one
    unsigned hops;
};

static void take_node(uintptr_t node, const struct walk *walk) {
    uintptr_t block = block_of_node(node);
    if (!block) return;
    uint32_t id = find_vertex(block);
    if (!id) {
        claim(block, walk->owner, walk->hops);
        enqueue(add_chunk(block, block_size(block), walk->owner, walk->hops), walk->owner);
    } else if (walk->yielding && VERTEX(id).role == CHUNK && VERTEX(id).parent == walk->yielding) {
        struct target *sample = claim(block, NO_VERTEX, 0);
        if (sample && sample->owner == walk->yielding) sample->owner = walk->owner;
        VERTEX(id).parent = walk->owner;
    } else {
        return;
    }
    *APPEND(uintptr_t, pending) = node;
}

// A variable such as `loss` is made anew in each step, and leads to all the graph of a state that is never detached.
// That graph is the state's. Only a variable yields, so that a long list of such states is not walked once for each.
static uint32_t yielding_owner(uintptr_t node, uint32_t owner) {
    uint32_t id = find_vertex(block_of_node(node));
    if (!id || VERTEX(id).role != CHUNK || VERTEX(id).reach != graph.reach || VERTEX(id).parent == owner) return NO_VERTEX;
    const struct vertex *scope = &VERTEX(VERTEX(VERTEX(id).parent).parent);
    return scope->role == FRAME || scope->is_globals ? VERTEX(id).parent : NO_VERTEX;
}

void add_autograd_graph(struct vertex head) {
    struct walk walk = {head.parent, NO_VERTEX, head.hops + NODE_HOPS};
    uintptr_t node = node_in(head.address);
    pending.count = 0;
    if (node) {
        *APPEND(uintptr_t, pending) = node;
    } else if (is_tensor_impl(head.address) && (node = grad_fn_of(head.address))) {
        if (head.hops == 1) walk.yielding = yielding_owner(node, head.parent);
        take_node(node, &walk);
    }
    while (pending.count) {
        struct words edges = edges_of(ITEMS(uintptr_t, pending)[--pending.count]);
        for (uintptr_t at = edges.start; at < edges.end; at += WORD) take_node(heap_word(at), &walk);
    }
}
