#include "host.h"

#include "agent.h"
#include "frame.h"
#include "port.h"
#include "signals.h"
#include "storage.h"
#include "supervisor.h"

#ifdef __AVR__
#include <avr/pgmspace.h>
#define IN_FLASH PROGMEM
#define copy_from_flash memcpy_P
#else
#define IN_FLASH
#define copy_from_flash __builtin_memcpy
#endif

#define SILENCE_TIMEOUT_US (LINK_SILENCE_TIMEOUT_MS * 1000UL)
#define ACTION_TIMEOUT_US                                                       \
    (LINK_ACTION_TIMEOUT_MS * 1000UL > 2 * RIG_PERIOD_US ? LINK_ACTION_TIMEOUT_MS * 1000UL \
                                                         : 2 * RIG_PERIOD_US)
#define REPLY_ROOM LINK_WIRE_BYTES(sizeof(link_reply))
#define NOT_STORING 0xFF

static const uint8_t rig_region[] IN_FLASH = LINK_RIG_REGION;

static link_receiver receiver;

/* Whole frames go in or are dropped, so a host that stops reading costs the loop nothing. */
static struct {
    uint16_t sent, filled;
    uint8_t bytes[2 * LINK_WIRE_BYTES(sizeof(link_state)) + REPLY_ROOM];
} outbox;

static struct {
    bool after_watchdog;
    bool present;       /* a frame came within the silence timeout */
    bool acting;        /* the action timeout is running */
    bool action_wanted; /* the latest tick has no answer yet */
    uint32_t heard_at, acted_at;
    uint8_t refusal;    /* of the last request */
    uint8_t storing;    /* the record whose save `store` is waiting for */
    link_header store;
} host;

static void flush(void)
{
    if (outbox.sent < outbox.filled) {
        outbox.sent += rl_port_send(outbox.bytes + outbox.sent, outbox.filled - outbox.sent);
    }
    if (outbox.sent == outbox.filled) {
        outbox.sent = outbox.filled = 0;
    }
}

static void post(const void *message, size_t size, size_t room_to_leave)
{
    if (outbox.filled + LINK_WIRE_BYTES(size) + room_to_leave <= sizeof outbox.bytes) {
        outbox.filled += link_encode(message, size, outbox.bytes + outbox.filled);
    }
    flush();
}

static void post_reply(link_reply *reply, const link_header *request, uint8_t refusal, size_t size)
{
    reply->header = (link_header){LINK_VERSION, LINK_REPLY, request->sequence};
    reply->request = request->code;
    reply->refusal = refusal;
    post(reply, offsetof(link_reply, data) + size, 0);
}

static size_t identify(uint8_t *data)
{
    const link_identity identity = {
        .rig_hash = LINK_RIG_HASH,
        .policy_shape = POLICY_SHAPE,
        .policy_hash = rl_agent.hash,
        .policy_bytes = sizeof(policy_blob),
        .rig_bytes = sizeof rig_region,
        .chunk = LINK_CHUNK,
        .self_test = rl_agent.passed,
#ifdef RL_POLICY_SLOT
        .takes_uploads = true,
#endif
        .watchdog_reset = host.after_watchdog,
    };
    __builtin_memcpy(data, &identity, sizeof identity);
    return sizeof identity;
}

static size_t read_region(const link_read *request, uint8_t *data)
{
    const uint8_t *region = rig_region;
    uint32_t end = sizeof rig_region;
    if (request->region == REGION_SETTINGS) {
        region = (const uint8_t *)&rl_settings;
        end = sizeof rl_settings;
    } else if (request->region == REGION_POLICY) {
        region = (const uint8_t *)rl_agent.blob;
        end = sizeof(policy_blob);
    }
    if (request->offset >= end) {
        return 0;
    }
    size_t size = end - request->offset < LINK_CHUNK ? (size_t)(end - request->offset) : LINK_CHUNK;
    if (request->region == REGION_SETTINGS) {
        __builtin_memcpy(data, region + request->offset, size);
    } else {
        copy_from_flash(data, region + request->offset, size);
    }
    return size;
}

static uint8_t arm(const link_arm *request)
{
    if (request->mode > MODE_PROBE) {
        return REASON_UNSUPPORTED;
    }
    if (request->rig_hash != LINK_RIG_HASH) {
        return REASON_WRONG_RIG;
    }
    if (request->mode == MODE_BOARD && request->policy_hash != rl_agent.hash) {
        return REASON_WRONG_POLICY;
    }
    uint8_t refusal = rl_supervisor_arm((uint8_t)request->mode);
    if (!refusal) {
        host.acting = host.action_wanted = false;
    }
    return refusal;
}

static uint8_t configure(const link_configure *request)
{
    bool new_signs = request->flipped_readings != rl_settings.flipped_readings ||
                     request->flipped_outputs != rl_settings.flipped_outputs;
#ifdef RIG_PORT_SETS_SIGNS
    if (new_signs) {
        return REASON_UNSUPPORTED;
    }
#endif
    if (new_signs && !rl_supervisor_idle()) {
        return REASON_BUSY;
    }
    __builtin_memcpy(&rl_settings, (const uint8_t *)request + sizeof(link_header),
                     sizeof rl_settings);
    if (rl_storage_saving(RL_SETTINGS_RECORD)) {
        rl_storage_save(RL_SETTINGS_RECORD, &rl_settings); /* never half old and half new */
    }
    return REASON_NONE;
}

static uint8_t store(const link_store *request)
{
    if (!rl_supervisor_idle()) {
        return REASON_BUSY;
    }
    if (request->region == REGION_SETTINGS) {
        rl_storage_save(host.storing = RL_SETTINGS_RECORD, &rl_settings);
    } else if (request->region == REGION_POLICY) {
#ifdef RL_POLICY_SLOT
        rl_storage_save(host.storing = RL_POLICY_RECORD, rl_agent.blob);
#else
        return REASON_NO_ROOM;
#endif
    } else {
        return REASON_UNSUPPORTED;
    }
    host.store = request->header;
    return REASON_NONE;
}

/* Does what a request asks. Returns a refusal, and puts `*size` bytes of any answer in `data`. */
static uint8_t obey(const link_from_host *request, uint8_t *data, size_t *size)
{
    switch (request->header.code) {
    case LINK_HELLO:
        rl_agent_explore(NULL);
        *size = identify(data);
        return REASON_NONE;
    case LINK_ARM:
        return arm(&request->arm);
    case LINK_STOP:
        rl_supervisor_stop(REASON_STOPPED);
        return REASON_NONE;
    case LINK_EMERGENCY_STOP:
        rl_supervisor_stop(REASON_EMERGENCY);
        return REASON_NONE;
    case LINK_TARGETS:
        rl_targets_set(request->targets.values);
        return REASON_NONE;
    case LINK_EXPLORE:
        rl_agent_explore(&request->explore);
        return REASON_NONE;
    case LINK_READ:
        if (request->read.region > REGION_POLICY) {
            return REASON_UNSUPPORTED;
        }
        *size = read_region(&request->read, data);
        return REASON_NONE;
    case LINK_CONFIGURE:
        return configure(&request->configure);
    case LINK_UPLOAD:
        return rl_agent_upload(request->upload.offset, request->upload.data,
                               receiver.size - offsetof(link_upload, data));
    case LINK_COMMIT:
        return rl_agent_commit(request->commit.policy_shape, request->commit.policy_hash,
                               !rl_supervisor_idle());
    case LINK_STORE:
        return store(&request->store);
    default:
        return REASON_UNSUPPORTED;
    }
}

static void act(const link_action *action)
{
    bool probing = rl_supervisor_runs(MODE_PROBE);
    bool in_time = action->tick == rl_now.tick && host.heard_at - rl_now.micros < RIG_PERIOD_US;
    if (host.action_wanted && in_time && (probing || rl_supervisor_runs(MODE_HOST))) {
        rl_outputs_set(action->commands, SOURCE_HOST, probing);
        host.action_wanted = false;
        host.acted_at = host.heard_at;
    }
}

static void handle(link_event event)
{
    const link_from_host *message = &receiver.frame.message;
    link_reply reply;
    size_t size = 0;

    if (event == LINK_FOREIGN) {
        post_reply(&reply, &message->header, REASON_UNSUPPORTED, 0);
        return;
    }
    host.present = true;
    host.heard_at = rl_port_micros();
    if (message->header.code == LINK_ACTION) {
        act(&message->action);
    }
    if (message->header.code < LINK_FIRST_REQUEST) {
        return;
    }
    if (event == LINK_FRESH) {
        host.storing = NOT_STORING;
        host.refusal = obey(message, reply.data, &size);
    }
    if (host.storing == NOT_STORING) {
        post_reply(&reply, &message->header, host.refusal, size);
    }
}

static void answer_finished_store(void)
{
    if (host.storing != NOT_STORING && !rl_storage_saving(host.storing)) {
        link_reply reply;
        host.refusal = rl_storage_failed(host.storing) ? REASON_STORAGE_FAILED : REASON_NONE;
        host.storing = NOT_STORING;
        post_reply(&reply, &host.store, host.refusal, 0);
    }
}

static void watch_host(void)
{
    uint32_t now = rl_port_micros();
    if (now - host.heard_at >= SILENCE_TIMEOUT_US) {
        host.present = false;
    }
    bool stalled = host.acting && now - host.acted_at >= ACTION_TIMEOUT_US;
    if (rl_supervisor_hosted() && (stalled || !host.present)) {
        rl_supervisor_stop(REASON_HOST_LOST);
    }
}

void rl_host_start(bool after_watchdog)
{
    host.after_watchdog = after_watchdog;
    host.storing = NOT_STORING;
}

bool rl_host_serve(void)
{
    uint8_t bytes[32];
    size_t size = rl_port_receive(bytes, sizeof bytes);
    for (size_t i = 0; i < size; i++) {
        link_event event = link_receive(&receiver, bytes[i]);
        if (event != LINK_NOTHING) {
            handle(event);
        }
    }
    watch_host();
    answer_finished_store();
    flush();
    return size == sizeof bytes;
}

void rl_host_tick(void)
{
    host.action_wanted = rl_supervisor_runs(MODE_HOST) || rl_supervisor_runs(MODE_PROBE);
    if (host.action_wanted && !host.acting) {
        host.acted_at = rl_now.micros;
    }
    host.acting = host.action_wanted;

    if (receiver.greeted && host.present) {
        rl_now.header = (link_header){LINK_VERSION, LINK_STATE, 0};
        rl_now.bad_frames = receiver.bad_frames;
        post(&rl_now, sizeof rl_now, REPLY_ROOM);
    }
}
