/* `localvol status` */
#include "agent/cli/commands.h"
#include "agent/cli/resolve.h"
#include "agent/cli/terminal.h"
#include "agent/cli/view.h"

static const char clear_screen[] = "\033[H\033[J";

static void render(const Invocation *invocation, const Listing *listing, Buffer *out)
{
    if (invocation->options.json) {
        _cleanup_free_ char *text =
            must(json_dumps(listing->json, invocation->watch ? JSON_COMPACT : JSON_INDENT(2)));
        buffer_printf(out, "%s\n", text);
        return;
    }

    view_readiness(out, listing);
    if (invocation->operand) {
        view_volume(out, &listing->rows[0]);
        view_disks(out, listing);
        return;
    }
    view_volumes(out, listing);
    view_snapshots(out, listing);
    view_disks(out, listing);
    view_classes(out, listing);
}

/* Fills `out` with the status. After a failure it may have more to say than `error`. */
static bool look(const Invocation *invocation, Buffer *out, Error *error)
{
    _cleanup_(listing_clear) Listing listing = {0};
    if (listing_read(invocation, &listing, error) < 0)
        return false;

    if (invocation->operand) {
        const Row *row = resolve_volume(&listing, invocation->operand, PREFER_PRESENT, out, error);
        if (!row)
            return false;
        listing_narrow(&listing, row);
    }
    render(invocation, &listing, out);
    return true;
}

/* Only a failure at the start is final: a watch outlasts a restart of the agent. */
static ExitCode watch(const Invocation *invocation)
{
    bool json = invocation->options.json;
    bool redraw = !json && terminal_is_smart(stdout);
    _cleanup_free_ char *shown = NULL;

    for (; !ferror(stdout); sleep(1)) {
        _cleanup_(buffer_clear) Buffer out = {0};
        Error error;
        bool seen = look(invocation, &out, &error);
        if (!seen && !shown) {
            fail_with(&error);
            terminal_write(stderr, &out);
            break;
        }
        if (!seen) {
            _cleanup_free_ char *message = text_printable(error.message);
            _cleanup_free_ char *rest = buffer_take(&out);
            buffer_printf(&out, "localvol: %s\n%s", message, rest);
        }
        if (text_equal(out.data, shown))
            continue;

        if (redraw)
            fputs(clear_screen, stdout);
        else if (shown && seen && !json)
            putchar('\n');
        fflush(stdout);
        text_set(&shown, out.data);
        terminal_write(seen ? stdout : stderr, &out);
    }
    return EXIT_FAILED;
}

ExitCode command_status(const Invocation *invocation)
{
    if (invocation->cluster)
        return command_cluster_status(invocation);
    if (invocation->watch)
        return watch(invocation);

    Error error;
    Buffer out = {0};
    bool seen = look(invocation, &out, &error);
    if (!seen)
        fail_with(&error);
    terminal_write(seen ? stdout : stderr, &out);
    return seen ? EXIT_OK : EXIT_FAILED;
}
