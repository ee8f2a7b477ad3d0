// Starts and ends Python three times, as an application with plug-ins may. The first life has the censuses.
#include <Python.h>

int main(void) {
    for (int life = 0; life < 3; life++) {
        Py_Initialize();
        int failure = PyRun_SimpleString("import os\n"
                                         "kept = [str(number) for number in range(200_000)]\n"
                                         "print('ready', len(kept), flush=True)\n"
                                         "while not os.access('done', os.F_OK): bytes(400_000)\n");
        if (failure || Py_FinalizeEx()) return 1;
    }
    return 0;
}
