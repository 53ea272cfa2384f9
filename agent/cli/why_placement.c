/* What rules out the nodes that have a claim's volume, or room for it. These are the scheduler's filters that
 * need no knowledge of other pods. */
#include "agent/cli/why.h"

#include "agent/controller/affinity.h"

#define TAINT_UNSCHEDULABLE "node.kubernetes.io/unschedulable"

/* Its message goes on from a sentence that has named the node. */
typedef Explanation Filter(const Question *question, const FullNode *node);

static const char *name_of(const FullNode *node)
{
    return node->base.meta.name;
}

/* The smallest PV on the node that the claim could get, other than those in `taken`. */
static const FullPv *find_offer(const Facts *facts, const FullClaim *claim, const FullNode *node,
                                const Map *taken)
{
    const PvList *offers = map_get(&facts->offers, name_of(node));
    const FullPv *best = NULL;
    for (size_t i = 0; offers && i < offers->count; i++) {
        const FullPv *pv = offers->items[i];
        if (pv_matches(pv, claim) && !map_get(taken, pv->base.meta.name) &&
            (!best || pv->base.capacity < best->base.capacity))
            best = pv;
    }
    return best;
}

static bool makes_new_volume(const Question *question, const FullNode *node)
{
    return !question->claim->bound && question_is_dynamic(question) &&
           !find_offer(question->facts, question->claim, node, &(Map){0});
}

/* Whether no other node could serve the claim, whatever its disks. */
static bool is_tied(const Question *question)
{
    return question->claim->bound || question->home;
}

static bool can_serve(const Question *question, const FullNode *node)
{
    const Facts *facts = question->facts;
    const Claim *claim = &question->claim->base;
    if (question->claim->bound)
        return pv_reaches(facts_pv(facts, claim->volume_name), node);
    if (question->home)
        return text_equal(question->home, name_of(node));
    const ClassRoom *room = report_room(facts_report(facts, name_of(node)), question->class);
    return find_offer(facts, question->claim, node, &(Map){0}) || (room && room->largest >= claim->size);
}

static Explanation filter_tied_claims(const Question *question, const FullNode *node)
{
    for (size_t i = 0; question->pod && i < question->pod->volume_count; i++) {
        const FullClaim *other = facts_claim(question->facts, question->pod->volumes[i].claim);
        if (!other || other == question->claim)
            continue;
        const FullPv *pv = facts_pv(question->facts, other->base.volume_name);
        const char *home = pv ? pv_node_name(pv) : other->base.volume_name ? NULL : other->base.selected_node;
        if (pv ? pv_reaches(pv, node) : !home || text_equal(home, name_of(node)))
            continue;
        /* The controller hands such a claim back, so that it follows the copy. */
        if (question->home && !pv && !other->base.source)
            continue;
        home = home ? home : "other nodes";
        return explanation(
            CAUSE_OTHER_CLAIM, xasprintf("the pod's claim %s ties it to %s", other->base.meta.name, home),
            is_tied(question)
                ? xstrdup("copy the data of one of the two to a new claim on the other's node")
                : xasprintf("add a disk to the class %s on %s", question->claim->base.class_name, home));
    }
    return NO_FINDING;
}

static char *remedy_for_labels(const Question *question, const char *field)
{
    bool early = question->claim->bound && question->class && !question->class->base.waits_for_consumer;
    return xasprintf("change the pod's %s or the node's labels%s", field,
                     early ? "; the StorageClass bound this claim with no regard to its pod, so give it "
                             "volumeBindingMode: WaitForFirstConsumer for new claims"
                     : is_tied(question) ? ""
                                         : ", or add a disk on a node that the pod may use");
}

static Explanation filter_node_selector(const Question *question, const FullNode *node)
{
    for (size_t i = 0; question->pod && i < question->pod->node_selector.count; i++) {
        const Label *wanted = &question->pod->node_selector.items[i];
        if (!text_equal(labels_get(&node->base.labels, wanted->key), wanted->value))
            return explanation(
                CAUSE_NODE_SELECTOR,
                xasprintf("it lacks the label %s=%s of the pod's nodeSelector", wanted->key, wanted->value),
                remedy_for_labels(question, "nodeSelector"));
    }
    return NO_FINDING;
}

static Explanation filter_affinity(const Question *question, const FullNode *node)
{
    if (!question->pod || affinity_matches(question->pod->terms, name_of(node), &node->base.labels))
        return NO_FINDING;
    return explanation(CAUSE_NODE_AFFINITY, xstrdup("it does not satisfy the pod's required node affinity"),
                       remedy_for_labels(question, "nodeAffinity"));
}

static Explanation filter_topology(const Question *question, const FullNode *node)
{
    if (question->home || !makes_new_volume(question, node) ||
        topologies_allow(question->class->topologies, &node->base.labels))
        return NO_FINDING;
    return explanation(
        CAUSE_TOPOLOGY,
        xasprintf("the allowedTopologies of the StorageClass %s leave it out",
                  question->class->base.meta.name),
        xstrdup("label the node, or make the StorageClass again with other allowedTopologies"));
}

static Explanation filter_unschedulable(const Question *question, const FullNode *node)
{
    if (!question->pod || !node->unschedulable ||
        taint_is_tolerated(question->pod->tolerations, TAINT_UNSCHEDULABLE, NULL, "NoSchedule"))
        return NO_FINDING;
    return explanation(
        CAUSE_UNSCHEDULABLE, xstrdup("it is marked unschedulable"),
        xasprintf("once it may take pods again, run `kubectl uncordon %s`", command_word(name_of(node))));
}

static char *remedy_for_taint(const FullNode *node, const char *key, const char *effect)
{
    /* Kubernetes would put these back. */
    if (text_starts_with(key, "node.kubernetes.io/"))
        return xasprintf("the taint follows the node's condition, so see `kubectl describe node %s`",
                         command_word(name_of(node)));
    return xasprintf("give the pod a toleration for it, or remove it with `kubectl taint node %s %s:%s-`",
                     command_word(name_of(node)), command_word(key), command_word(effect));
}

static Explanation filter_taints(const Question *question, const FullNode *node)
{
    size_t index;
    const json_t *taint;
    json_array_foreach(question->pod ? node->base.taints : NULL, index, taint) {
        const char *key = json_text_in(taint, "key", NULL);
        const char *value = json_text_in(taint, "value", NULL);
        const char *effect = json_text_in(taint, "effect", NULL);
        if (key && effect && !taint_is_tolerated(question->pod->tolerations, key, value, effect))
            return explanation(CAUSE_TAINT,
                               xasprintf("the pod does not tolerate its taint %s%s%s:%s", key,
                                         value ? "=" : "", value ? value : "", effect),
                               remedy_for_taint(node, key, effect));
    }
    return NO_FINDING;
}

static Explanation filter_agent(const Question *question, const FullNode *node)
{
    return makes_new_volume(question, node) ? explain_silence(question->facts, name_of(node)) : NO_FINDING;
}

static int compare_sizes(const void *left, const void *right)
{
    const Claim *a = *(const Claim *const *)left;
    const Claim *b = *(const Claim *const *)right;
    return (a->size > b->size) - (a->size < b->size);
}

/* The pod's claims that have yet to get a node from localvol, the smallest first, as the scheduler takes
 * them. */
static size_t list_open_claims(const Question *question, const FullClaim **claims)
{
    _cleanup_(map_clear) Map seen = {0};
    size_t count = 0;
    for (size_t i = 0; i < question->pod->volume_count; i++) {
        const FullClaim *claim = facts_claim(question->facts, question->pod->volumes[i].claim);
        const FullClass *class = claim ? facts_class(question->facts, claim) : NULL;
        if (class && !class->base.provisioned_by_others && !claim->base.volume_name &&
            (!claim->base.selected_node || claim == question->claim) &&
            !map_put(&seen, claim->base.meta.key, claim->base.meta.key))
            claims[count++] = claim;
    }
    qsort(claims, count, sizeof(FullClaim *), compare_sizes);
    return count;
}

/* Whether the node has room for the last of the claims, beside those before it that draw on the same class.
 */
static bool has_room_beside(const Facts *facts, const FullClaim *const *claims, size_t last,
                            const FullNode *node)
{
    const FullClass *class = facts_class(facts, claims[last]);
    const ClassRoom *room = report_room(facts_report(facts, name_of(node)), class);
    if (!room)
        return class->base.dynamic && !facts_know_room(facts, class);
    uint64_t left = room->available;
    for (size_t i = 0; i < last; i++)
        if (facts_draws_on(facts, claims[i], class->base.infra_class))
            left -= claims[i]->base.size < left ? claims[i]->base.size : left;
    return claims[last]->base.size <= room->largest && claims[last]->base.size <= left;
}

static Explanation filter_open_claims(const Question *question, const FullNode *node)
{
    const Facts *facts = question->facts;
    if (!question->pod || question->pod->volume_count < 2 || is_tied(question) ||
        facts->forbidden[RESOURCE_PVS])
        return NO_FINDING;

    _cleanup_free_ const FullClaim **claims = xcalloc(question->pod->volume_count, sizeof(FullClaim *));
    _cleanup_(map_clear) Map taken = {0};
    size_t count = list_open_claims(question, claims);
    for (size_t i = 0; i < count; i++) {
        const FullPv *pv = find_offer(facts, claims[i], node, &taken);
        if (pv)
            map_put(&taken, pv->base.meta.name, pv->base.meta.key);
        else if (!has_room_beside(facts, claims, i, node))
            return explanation(
                CAUSE_OTHER_CLAIM,
                xasprintf("not for all of the pod's claims together: %s, of %s, is left over",
                          claims[i]->base.meta.name, size_text(claims[i]->base.size).text),
                xasprintf("add a disk to the class %s on %s", claims[i]->base.class_name, name_of(node)));
    }
    return NO_FINDING;
}

typedef struct Judgement {
    Explanation first;
    size_t objections;
    bool by_choice; /* the first objection is that the pod is meant for other nodes */
} Judgement;

static Judgement judge(const Question *question, const FullNode *node, bool with_room)
{
    static const struct {
        Filter *filter;
        bool by_choice;
        bool about_room;
    } filters[] = {{filter_tied_claims, true, false},    {filter_node_selector, true, false},
                   {filter_affinity, true, false},       {filter_topology, true, false},
                   {filter_unschedulable, false, false}, {filter_taints, false, false},
                   {filter_agent, false, true},          {filter_open_claims, false, true}};

    Judgement judgement = {0};
    for (size_t i = 0; i < ARRAY_SIZE(filters); i++) {
        Explanation found =
            filters[i].about_room && !with_room ? NO_FINDING : filters[i].filter(question, node);
        if (found.reason && judgement.objections++ == 0)
            judgement = (Judgement){found, 1, filters[i].by_choice};
        else
            explanation_clear(&found);
    }
    return judgement;
}

bool question_admits(const Question *question, const char *node_name)
{
    const FullNode *node = facts_node(question->facts, node_name);
    if (!node)
        return question->facts->forbidden[RESOURCE_NODES];
    Judgement judgement = judge(question, node, false);
    explanation_clear(&judgement.first);
    return judgement.objections == 0;
}

/* The node with the fewest objections, which for a pod that is meant for other nodes weigh double. */
static const FullNode *find_nearest(const Question *question, size_t *ret_candidates)
{
    const FullNode *nearest = NULL;
    size_t least = SIZE_MAX;
    MAP_FOREACH(const FullNode, node, &question->facts->nodes.items) {
        if (!can_serve(question, node))
            continue;
        Judgement judgement = judge(question, node, true);
        explanation_clear(&judgement.first);
        size_t distance = judgement.objections + judgement.by_choice;
        ++*ret_candidates;
        if (!nearest || distance < least ||
            (distance == least && sorts_before(name_of(node), name_of(nearest)))) {
            nearest = node;
            least = distance;
        }
    }
    return nearest;
}

/* A PV fits, but no Node can use it. */
static Explanation explain_stranded(const Question *question)
{
    const FullPv *pv = question->claim->bound ? NULL : facts_find_offer(question->facts, question->claim);
    if (!pv)
        return NO_FINDING;
    return explanation_on(
        pv_node_name(pv), CAUSE_NONE_FREE,
        xasprintf("the PV %s would fit the claim %s, but no Node satisfies its node affinity",
                  pv->base.meta.name, question->claim->base.meta.name),
        xstrdup("bring its node back, or add a disk on another"));
}

Explanation why_excluded(const Question *question, const char **ret_node)
{
    const FullClaim *claim = question->claim;
    size_t candidates = 0;
    if (question->facts->forbidden[RESOURCE_NODES] ||
        (claim->bound && !facts_pv(question->facts, claim->base.volume_name)->base.path))
        return NO_FINDING;
    const FullNode *node = find_nearest(question, &candidates);
    if (!node)
        return explain_stranded(question);

    Judgement judgement = judge(question, node, true);
    if (judgement.objections == 0 && ret_node)
        *ret_node = name_of(node);
    Explanation withheld = judgement.by_choice && !is_tied(question) ? why_withheld(question) : NO_FINDING;
    if (withheld.reason) {
        explanation_clear(&judgement.first);
        return explanation_after(
            xasprintf("no node that the pod may use has room for the claim %s; ", claim->base.meta.name),
            WEIGHT_BLOCKED, withheld);
    }

    const char *what = claim->bound ? "the volume of" : question->home ? "the data source of" : "room for";
    char *lead =
        candidates == 1
            ? xasprintf("only %s has %s the claim %s, but ", name_of(node), what, claim->base.meta.name)
            : xasprintf("%zu nodes have %s the claim %s, and each is ruled out; %s comes nearest, but ",
                        candidates, what, claim->base.meta.name, name_of(node));
    judgement.first.node = name_of(node);
    return explanation_after(lead, WEIGHT_EXCLUDED, judgement.first);
}
