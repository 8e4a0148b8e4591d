/* A stand-in for Metal and the Objective-C runtime. No real Mac was recorded.
 *
 * STAND_IN_MAC is "apple", "intel", "virtual", or "sandbox" for one with only a default device.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { const char *mac, *name; uint64_t gib, unified; } Device;

static Device devices[] = {
    {"apple", "Apple M2 Max", 48, 1},
    {"intel", "Intel(R) UHD Graphics 630", 1, 1},
    {"intel", "AMD Radeon Pro 5500M", 8, 0},
    {"virtual", "Apple Paravirtual device", 4, 1},
};

void *MTLCopyAllDevices(void) { return getenv("STAND_IN_MAC"); }

void *MTLCreateSystemDefaultDevice(void) {
    return strcmp(getenv("STAND_IN_MAC"), "sandbox") ? NULL : devices;
}

const char *sel_registerName(const char *name) { return strdup(name); }

uint64_t objc_msgSend(void *receiver, const char *selector, uint64_t index) {
    Device *device = receiver;
    if (!strcmp(selector, "name")) return (uint64_t)device->name;
    if (!strcmp(selector, "UTF8String")) return (uint64_t)receiver;
    if (!strcmp(selector, "recommendedMaxWorkingSetSize")) return device->gib << 30;
    if (!strcmp(selector, "hasUnifiedMemory")) return device->unified;
    uint64_t count = 0;
    for (device = devices; device < devices + 4; device++) {
        if (strcmp(device->mac, receiver)) continue;
        if (!strcmp(selector, "objectAtIndex:") && count == index) return (uint64_t)device;
        count++;
    }
    if (strcmp(selector, "count")) abort();
    return count;
}
