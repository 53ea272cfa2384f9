/* The agent's process: the real `localvol run`, with its loop, threads and configuration simulated. */
#pragma once

#include "agent/node/storage/workers.h"
#include "agent/report/control.h"
#include "discovery/monitor.h"

/* A configuration is a set of these. The class `a` with the directory /mnt/a is always there. */
typedef enum ConfigBit {
    CONFIG_RENAMED = 1,  /* that class has another name */
    CONFIG_SECOND = 2,   /* a class with /mnt/b */
    CONFIG_SAME_DIR = 4, /* that one has /mnt/a instead */
    CONFIG_SELECTOR = 8,
    CONFIG_QUICK = 16,
    CONFIG_OFFER = 32, /* onExistingData */
    CONFIG_POOL = 64,
    CONFIG_SPANNING = 128,  /* the kind of that pool */
    CONFIG_MIRROR = 256,    /* its layout, if it spans disks */
    CONFIG_ENCRYPTED = 512, /* the static classes, unless they have CONFIG_OFFER */
    CONFIG_EPHEMERAL = 1024,
    CONFIG_POOL_ENCRYPTED = 2048,
    CONFIG_THIN = 4096, /* that pool, if it spans disks */
    CONFIG_COUNT = 8192,
} ConfigBit;

typedef enum Death {
    DEATH_KILL,
    DEATH_POWER_LOSS,
} Death;

void config_switch(unsigned bits);
unsigned config_bits(void);
bool config_encrypts_static(void);
uint64_t config_pool_overhead(void);

void process_reset(void);
void process_start(void *unused);
bool process_is_up(void);
struct Agent *process_agent(void);

/* No job, reply, watch event or change is on its way to it. */
bool process_is_idle(void);

/* Ends the present step too. The agent is started again later. */
_Noreturn void process_die(Death death);

/* It dies at that call of process_may_die(), counted from now; never, for 0. */
void process_doom(unsigned calls, Death death);
void process_may_die(void);

void process_notify(ChangeKind kind, const char *path, dev_t number);
int process_order(const ControlRequest *request);

/* Its worker begins that much later. */
void process_delay_next_job(uint64_t delay);

/* For the stand-in of a long job, which is called again and again: its own state, at first NULL. */
void **job_state(void);
void job_continue(uint64_t delay);
