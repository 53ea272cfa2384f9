/* Runs the real agent through seeded random schedules. docs/internals/testing.md describes the method. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/sim/promises.h"
#include "tests/sim/world.h"

/* A killed agent frees nothing, so each batch has a process of its own. */
#define BATCH 50
#define NOBODY 65534

typedef struct Position {
    uint64_t seed;
    Tally tally;
} Position;

static bool run_batch(void (*run)(void), uint64_t first, uint64_t end, bool traced, Position *progress)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        tally = &progress->tally;
        for (progress->seed = first; progress->seed < end; progress->seed++) {
            engine_reset(progress->seed, traced);
            run();
        }
        _exit(EXIT_SUCCESS);
    }
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static bool parse_number(const char *text, uint64_t *ret)
{
    char *end;
    *ret = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && *end == '\0';
}

static const Scenario *find_scenario(const char *name)
{
    for (const Scenario *scenario = scenarios; scenario->name; scenario++)
        if (text_equal(scenario->name, name))
            return scenario;
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc == 2 && text_equal(argv[1], "--scenarios")) {
        for (const Scenario *scenario = scenarios; scenario->name; scenario++)
            puts(scenario->name);
        return EXIT_SUCCESS;
    }
    const char *program = argv[0];
    const Scenario *scenario = find_scenario(argv[1]);
    void (*run)(void) = scenario ? scenario->run : world_run;
    argc -= scenario != NULL;
    argv += scenario != NULL;

    uint64_t first = 0;
    uint64_t count = 1;
    if (argc < 2 || argc > 3 || !parse_number(argv[1], &first) ||
        (argc == 3 && !parse_number(argv[2], &count))) {
        fputs("Usage: sim [SCENARIO] SEED         trace one schedule\n"
              "       sim [SCENARIO] SEED COUNT   run so many\n"
              "       sim --scenarios             list the scenarios\n",
              stderr);
        return 2;
    }

    Position *progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    /* A call that has no stand-in yet must not reach the real machine as root. */
    if (progress == MAP_FAILED || (geteuid() == 0 && setuid(NOBODY) < 0)) {
        perror("sim");
        return EXIT_FAILURE;
    }

    for (uint64_t end = first + count, from = first; from < end; from += BATCH) {
        if (run_batch(run, from, end - from > BATCH ? from + BATCH : end, argc == 2, progress))
            continue;
        uint64_t seed = progress->seed;
        if (argc == 3)
            run_batch(run, seed, seed + 1, true, progress);
        printf("seed %" PRIu64 " failed; to see it again: %s %s %" PRIu64 "\n", seed, program,
               scenario ? scenario->name : "", seed);
        fflush(stdout);
        _exit(EXIT_FAILURE);
    }

    const Tally *sum = &progress->tally;
    printf("%" PRIu64 " schedules: %zu steps, %zu narrowed plans, %zu offers, %zu provisions, %zu snapshots, "
           "%zu copies, %zu growths, "
           "%zu moves, %zu rebuilds, %zu API "
           "orders, %zu tenants, %zu keys, %zu wipes, %zu crashes\n",
           count, sum->steps, sum->narrow_plans, sum->offers, sum->provisions, sum->snapshots, sum->copies,
           sum->growths, sum->moves, sum->rebuilds, sum->api_orders, sum->tenants, sum->keys, sum->wipes,
           sum->crashes);
    return EXIT_SUCCESS;
}
