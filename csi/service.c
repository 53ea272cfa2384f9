#include "csi/service.h"

#include "agent/objects/driver.h"
#include "common/log.h"
#include "csi/csi.pb-c.h"

GrpcStatus service_begin(Service *service, const char *handle, const char *path, bool changes,
                         VolumeLock *lock, Error *error)
{
    if (!*path)
        return grpc_say(error, GRPC_INVALID_ARGUMENT, "the request names no path");
    return volume_lock(&service->locks, handle, changes, lock, error);
}

static GrpcStatus get_registration(const GrpcCall *call, Error *error)
{
    Csi__Registration reply = CSI__REGISTRATION__INIT;
    char *version = (char[]){"1.0.0"};
    reply.type = (char[]){"CSIPlugin"};
    reply.name = (char[]){DRIVER_NAME};
    reply.supported_versions = &version;
    reply.n_supported_versions = 1;
    message_write(call->reply, &reply.base);
    return GRPC_OK;
}

/* The kubelet tries again by itself. */
static GrpcStatus note_registration(const GrpcCall *call, Error *error)
{
    const Csi__RegistrationStatus *request = call->request;
    if (request->registered)
        log_info("the kubelet has registered " DRIVER_NAME);
    else
        log_error("the kubelet did not register " DRIVER_NAME ": %s", request->error);
    return GRPC_OK;
}

static GrpcStatus get_plugin_info(const GrpcCall *call, Error *error)
{
    Csi__PluginInfo reply = CSI__PLUGIN_INFO__INIT;
    reply.name = (char[]){DRIVER_NAME};
    reply.vendor_version = (char[]){PACKAGE_VERSION};
    message_write(call->reply, &reply.base);
    return GRPC_OK;
}

static GrpcStatus get_plugin_capabilities(const GrpcCall *call, Error *error)
{
    Csi__PluginCapability__Expansion expansion = CSI__PLUGIN_CAPABILITY__EXPANSION__INIT;
    Csi__PluginCapability capability = CSI__PLUGIN_CAPABILITY__INIT;
    Csi__PluginCapabilities reply = CSI__PLUGIN_CAPABILITIES__INIT;
    expansion.type = CSI__PLUGIN_CAPABILITY__GROWTH__ONLINE;
    capability.volume_expansion = &expansion;
    reply.capabilities = (Csi__PluginCapability *[]){&capability};
    reply.n_capabilities = 1;
    message_write(call->reply, &reply.base);
    return GRPC_OK;
}

static GrpcStatus probe(const GrpcCall *call, Error *error)
{
    Csi__Readiness__Flag ready = CSI__READINESS__FLAG__INIT;
    Csi__Readiness reply = CSI__READINESS__INIT;
    ready.value = true;
    reply.ready = &ready;
    message_write(call->reply, &reply.base);
    return GRPC_OK;
}

/* It gives no topology: each PV's affinity names its node. */
static GrpcStatus get_node_info(const GrpcCall *call, Error *error)
{
    const Service *service = call->context;
    _cleanup_free_ char *name = xstrdup(service->node_name);
    Csi__NodeInfo reply = CSI__NODE_INFO__INIT;
    reply.node_id = name;
    message_write(call->reply, &reply.base);
    return GRPC_OK;
}

/* Without VOLUME_MOUNT_GROUP, the kubelet applies fsGroup itself. */
static GrpcStatus get_node_capabilities(const GrpcCall *call, Error *error)
{
    static const Csi__Feature features[] = {
        CSI__FEATURE__STAGE_UNSTAGE_VOLUME, CSI__FEATURE__GET_VOLUME_STATS, CSI__FEATURE__EXPAND_VOLUME,
        CSI__FEATURE__VOLUME_CONDITION, CSI__FEATURE__SINGLE_NODE_MULTI_WRITER};
    Csi__NodeCapability__Rpc rpcs[ARRAY_SIZE(features)];
    Csi__NodeCapability capabilities[ARRAY_SIZE(features)];
    Csi__NodeCapability *list[ARRAY_SIZE(features)];
    for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
        csi__node_capability__rpc__init(&rpcs[i]);
        csi__node_capability__init(&capabilities[i]);
        rpcs[i].type = features[i];
        capabilities[i].rpc = &rpcs[i];
        list[i] = &capabilities[i];
    }

    Csi__NodeCapabilities reply = CSI__NODE_CAPABILITIES__INIT;
    reply.capabilities = list;
    reply.n_capabilities = ARRAY_SIZE(features);
    message_write(call->reply, &reply.base);
    return GRPC_OK;
}

const GrpcMethod service_methods[] = {
    {"/pluginregistration.Registration/GetInfo", &csi__empty__descriptor, get_registration},
    {"/pluginregistration.Registration/NotifyRegistrationStatus", &csi__registration_status__descriptor,
     note_registration},
    {"/csi.v1.Identity/GetPluginInfo", &csi__empty__descriptor, get_plugin_info},
    {"/csi.v1.Identity/GetPluginCapabilities", &csi__empty__descriptor, get_plugin_capabilities},
    {"/csi.v1.Identity/Probe", &csi__empty__descriptor, probe},
    {"/csi.v1.Node/NodeGetInfo", &csi__empty__descriptor, get_node_info},
    {"/csi.v1.Node/NodeGetCapabilities", &csi__empty__descriptor, get_node_capabilities},
    {"/csi.v1.Node/NodeStageVolume", &csi__stage_request__descriptor, node_stage},
    {"/csi.v1.Node/NodeUnstageVolume", &csi__path_request__descriptor, node_unstage},
    {"/csi.v1.Node/NodePublishVolume", &csi__publish_request__descriptor, node_publish},
    {"/csi.v1.Node/NodeUnpublishVolume", &csi__path_request__descriptor, node_unpublish},
    {"/csi.v1.Node/NodeExpandVolume", &csi__expand_request__descriptor, node_expand},
    {"/csi.v1.Node/NodeGetVolumeStats", &csi__path_request__descriptor, node_stats},
    {0},
};
