/* What the end of an exchange means. When in doubt, the outcome is KUBE_UNKNOWN. */
#pragma once

#include "agent/kube/client.h"
#include "agent/kube/transport.h"

/* The reply owns its body and message until kube_reply_clear(). A successful stream has an empty body. */
KubeReply kube_reply_from(const KubeProgress *progress, const char *server, bool streamed);
void kube_reply_clear(KubeReply *reply);
