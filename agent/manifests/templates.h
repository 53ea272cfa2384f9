/* The YAML files that Makemodule.am has compiled in. They hold placeholders such as ${NAMESPACE}. */
#pragma once

extern const char template_accounts[];
extern const char template_agent_policy[];
extern const char template_agent_rights[];
extern const char template_cleanup_rights[];
extern const char template_controller_policy[];
extern const char template_controller_rights[];
extern const char template_crd[];
extern const char template_csi[];
extern const char template_daemonset[];
extern const char template_deployment[];
extern const char template_erasure_crd[];
extern const char template_namespace[];
extern const char template_quota[];
extern const char template_taint_rights[];
extern const char template_user_rights[];
