/* The initial cut of a group: Scotch's or, in a build without Scotch, the members in their order. */
#include "mapping/cut.h"

#ifdef TUTTI_SCOTCH

/* The better of two multilevel cuts, with and without diffusion. Loose balance on the way lets the
 * Fiduccia-Mattheyses passes go further; the last one restores it. */
#define PASSES(balance) "f{move=500,pass=-1,bal=" #balance "}"
#define LEVELS(smoothing)                                                                                              \
    "m{vert=120,rat=0.8,low=h{pass=10}" PASSES(0.05) ",asc=b{width=3,bnd=" smoothing PASSES(0.05) ",org=" PASSES(      \
        0.05) "}}" PASSES(0)
static const char STRATEGY[] = "r{job=t,map=t,poli=S,bal=0,sep=(" LEVELS("(d{pass=40}|)") "|" LEVELS("") ")}";

static bool run_scotch(SCOTCH_Context *context, SCOTCH_Strat *strategy, const tutti_cut_graph *part, int left_count)
{
    SCOTCH_Graph graph, bound_graph;
    SCOTCH_Arch halves;
    SCOTCH_graphInit(&graph);
    SCOTCH_graphInit(&bound_graph);
    SCOTCH_archInit(&halves);

    bool failed = SCOTCH_graphBuild(&graph, 0, part->count, part->first, nullptr, nullptr, nullptr,
                                    part->first[part->count], part->peer, part->weight) ||
                  SCOTCH_contextBindGraph(context, &graph, &bound_graph) ||
                  SCOTCH_archCmpltw(&halves, 2, (SCOTCH_Num[]){left_count, part->count - left_count}) ||
                  SCOTCH_graphMap(&bound_graph, &halves, strategy, part->side);

    SCOTCH_archExit(&halves);
    SCOTCH_graphExit(&bound_graph);
    SCOTCH_graphExit(&graph);
    return !failed;
}

/* Scotch gets one thread, since the cores belong to the application, and a private random generator. */
bool tutti_cut_bisect(const tutti_cut_graph *graph, int left_count, tutti_random *random)
{
    SCOTCH_Context context;
    SCOTCH_Strat strategy;
    SCOTCH_contextInit(&context);
    SCOTCH_stratInit(&strategy);

    bool has_succeeded = !SCOTCH_contextThreadSpawn(&context, 1, nullptr) && !SCOTCH_contextRandomClone(&context) &&
                         !SCOTCH_stratGraphMap(&strategy, STRATEGY);
    if (has_succeeded) {
        SCOTCH_contextRandomSeed(&context, 1 + tutti_random_below(random, 1 << 30));
        has_succeeded = run_scotch(&context, &strategy, graph, left_count);
    }

    SCOTCH_stratExit(&strategy);
    SCOTCH_contextExit(&context);
    return has_succeeded;
}

#else

bool tutti_cut_bisect(const tutti_cut_graph *graph, int left_count, tutti_random *random)
{
    (void)random;
    for (int member = 0; member < graph->count; member++) graph->side[member] = member >= left_count;
    return true;
}

#endif
