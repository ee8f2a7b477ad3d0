// Waits for long enough to be judged, as docker and srun do while the job runs elsewhere.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
    puts(getenv("WHYMEM_SOCKET") ? "probe" : "no probe");
    sleep(3);
}
