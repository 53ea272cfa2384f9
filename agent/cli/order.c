#include "agent/cli/order.h"

#include "agent/cli/terminal.h"
#include "agent/cli/view.h"

bool order_prepare(Order *order, const Invocation *invocation, Preference preference)
{
    Error error;
    order->invocation = invocation;
    if (listing_request(invocation->options.state_dir, NULL, &order->before, &error) < 0) {
        fail_with(&error);
        return false;
    }
    if (invocation->all)
        return true;

    Buffer complaint = {0};
    order->target = resolve_volume(&order->before, invocation->operand, preference, &complaint);
    terminal_write(stderr, &complaint);
    if (order->target && !order->target->name)
        complain("no class selects %s, so the agent leaves it alone", row_label(order->target));
    return order->target && order->target->name;
}

static bool is_spared(const Row *row)
{
    return row->state == VOLUME_SKIPPED || row->state == VOLUME_CLAIMED || row->state == VOLUME_MISSING;
}

/* A question can stay open for hours, and the answer covers only what was shown. */
static bool consent_still_covers_all(const Order *order)
{
    Error error;
    _cleanup_(listing_clear) Listing now = {0};
    if (listing_request(order->invocation->options.state_dir, NULL, &now, &error) < 0) {
        fail_with(&error);
        return false;
    }

    for (const Row *row = now.rows; row < now.rows + now.count; row++) {
        const Row *shown = listing_find_again(&order->before, row);
        if (!is_spared(row) && (!shown || is_spared(shown))) {
            complain("%s has come or changed since the list was shown; nothing was changed", row_label(row));
            return false;
        }
    }
    return true;
}

bool order_confirm(const Order *order)
{
    const Invocation *invocation = order->invocation;
    bool asks = invocation->wipe && !invocation->yes;

    Buffer out = {0};
    if (order->target)
        view_volume(&out, order->target);
    else
        view_volumes(&out, &order->before);
    buffer_printf(&out, "\n");
    /* Whoever is asked must see what the question is about, even if the result goes to a file. */
    terminal_write(asks || invocation->options.json ? stderr : stdout, &out);

    if (!asks)
        return true;
    if (!isatty(STDIN_FILENO)) {
        complain("--wipe destroys data, and there is no terminal to ask on; add --yes to go ahead. "
                 "Nothing was changed");
        return false;
    }
    if (terminal_confirm(
            order->target ? "Destroy all data on this volume?"
                          : "Destroy all data on these volumes, except Skipped, Claimed and Missing ones?"))
        return order->target || consent_still_covers_all(order);
    complain("cancelled; nothing was changed");
    return false;
}

static bool ask_agent(Order *order, const ControlRequest *request)
{
    Error error;
    if (listing_request(order->invocation->options.state_dir, request, &order->after, &error) < 0) {
        fail_with(&error);
        return false;
    }
    if (order->target)
        listing_narrow(&order->after, listing_find_again(&order->after, order->target));
    return true;
}

bool order_send(Order *order, ControlCommand command)
{
    const ControlRequest request = {
        .command = command,
        .all = !order->target,
        .name = order->target ? order->target->name : NULL,
        .identity = order->target ? order->target->identity : NULL,
        .claim = order->invocation->claim,
    };
    return ask_agent(order, &request);
}

bool order_refresh(Order *order)
{
    return ask_agent(order, NULL);
}

ExitCode order_report(const Order *order, const char *outcome)
{
    if (order->invocation->options.json)
        print_json(order->after.json);
    else if (order->target)
        printf("%s (%s) %s.\n", row_label(order->target), order->target->name, outcome);
    else
        printf("Every volume of this node %s.\n", outcome);
    return EXIT_OK;
}

void order_clear(Order *order)
{
    listing_clear(&order->before);
    listing_clear(&order->after);
}
