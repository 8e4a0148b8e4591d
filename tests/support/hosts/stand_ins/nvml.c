/* A stand-in for NVIDIA's management library. No real driver was recorded.
 *
 * STAND_IN_NVML is "hang", "crash" or "mismatch", or else has a letter for each card:
 *   g  good, with 8 GiB more than the card before    m  its memory query fails
 *   s  MIG is on, with two 10 GiB slices             e  MIG is on, with no slice
 *   f  forbidden to this process                     l  fallen off the bus
 * Each start appends its process id to the file that STAND_IN_NVML_LOG names.
 * The processes are the lines "CARD KIND PID MIB" of the file that STAND_IN_NVML_PROCESSES names.
 * KIND is c for compute or g for graphics, and -1 MiB is a size that the driver does not tell.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, NO_PERMISSION = 4, NOT_FOUND = 6, TOO_SMALL = 7, LOST = 15, MISMATCH = 18, UNKNOWN = 999 };

typedef struct { int card, slice; } Device; /* slice is -1 for a whole card */
typedef struct { char old_id[16]; unsigned domain, bus, device, ids[2]; char id[32]; } Pci;

static const char *cards;

static Device *handle(int card, int slice) {
    Device *device = malloc(sizeof *device);
    *device = (Device){card, slice};
    return device;
}

static int has_mig(Device *device) { return strchr("se", cards[device->card]) != NULL; }

const char *nvmlErrorString(int code) { return code == MISMATCH ? "version mismatch" : "refused"; }

int nvmlInit_v2(void) {
    FILE *log = fopen(getenv("STAND_IN_NVML_LOG"), "a");
    fprintf(log, "%d\n", getpid());
    fclose(log);
    puts("a driver that talks");
    fflush(stdout);
    cards = getenv("STAND_IN_NVML");
    if (!strcmp(cards, "hang")) for (int seconds = 0; seconds < 300; seconds++) sleep(1);
    if (!strcmp(cards, "crash")) raise(SIGKILL);
    return strcmp(cards, "mismatch") ? OK : MISMATCH;
}

int nvmlShutdown(void) { return OK; }

int nvmlDeviceGetCount_v2(unsigned *count) { *count = strlen(cards); return OK; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **device) {
    *device = handle(index, -1);
    return cards[index] == 'f' ? NO_PERMISSION : cards[index] == 'l' ? LOST : OK;
}

int nvmlDeviceGetName(Device *device, char *name, unsigned size) {
    snprintf(name, size, "Card %d%s", device->card, device->slice < 0 ? "" : " MIG 1g.10gb");
    return OK;
}

int nvmlDeviceGetUUID(Device *device, char *uuid, unsigned size) {
    if (device->slice < 0) snprintf(uuid, size, "GPU-a%d-ffff", device->card);
    else snprintf(uuid, size, "MIG-a%d-%d", device->card, device->slice);
    return OK;
}

int nvmlDeviceGetMemoryInfo(Device *device, unsigned long long bytes[3]) {
    if (cards[device->card] == 'm') return UNKNOWN;
    if (device->slice < 0 && has_mig(device)) return NO_PERMISSION;
    bytes[0] = (device->slice < 0 ? 8ULL * (device->card + 1) : 10ULL) << 30;
    bytes[1] = bytes[2] = bytes[0] / 2;
    return OK;
}

int nvmlDeviceGetPciInfo_v3(Device *device, Pci *pci) {
    *pci = (Pci){.bus = device->card + 1};
    return OK;
}

int nvmlDeviceGetMinorNumber(Device *device, unsigned *minor) { *minor = device->card; return OK; }

#ifdef OLD_DRIVER
typedef struct { unsigned pid; unsigned long long bytes; } Process;
#define PROCESSES(kind) nvmlDeviceGet##kind##RunningProcesses
#else
typedef struct { unsigned pid; unsigned long long bytes; unsigned instances[2]; } Process;
#define PROCESSES(kind) nvmlDeviceGet##kind##RunningProcesses_v2
#endif

static int list(Device *device, char wanted, unsigned *count, Process *found) {
    FILE *file = fopen(getenv("STAND_IN_NVML_PROCESSES"), "r");
    unsigned room = *count, pid;
    int card, mib;
    char kind;
    *count = 0;
    while (file && fscanf(file, "%d %c %u %d", &card, &kind, &pid, &mib) == 4)
        if (card == device->card && kind == wanted && device->slice <= 0 && (*count)++ < room)
            found[*count - 1] = (Process){pid, mib < 0 ? -1ULL : (unsigned long long)mib << 20};
    if (file) fclose(file);
    return device->slice < 0 && has_mig(device) ? NO_PERMISSION : *count > room ? TOO_SMALL : OK;
}

int PROCESSES(Compute)(Device *it, unsigned *count, Process *to) { return list(it, 'c', count, to); }

int PROCESSES(Graphics)(Device *it, unsigned *count, Process *to) { return list(it, 'g', count, to); }

#ifndef OLD_DRIVER
int nvmlDeviceGetMigMode(Device *device, unsigned *mode, unsigned *pending) {
    *mode = *pending = has_mig(device);
    return OK;
}

int nvmlDeviceGetMaxMigDeviceCount(Device *device, unsigned *count) { *count = 7; return OK; }

int nvmlDeviceGetMigDeviceHandleByIndex(Device *device, unsigned index, Device **slice) {
    *slice = handle(device->card, index);
    return cards[device->card] == 's' && (index == 0 || index == 2) ? OK : NOT_FOUND;
}
#endif
