/* The base64 of a kubeconfig's inline certificates and keys. */
#pragma once

char *base64_encode(const char *text);

/* NULL if `text` is not base64. White space is skipped, and padding is optional. */
char *base64_decode(const char *text);
