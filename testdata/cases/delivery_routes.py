"""Build the route solver and plan the day's deliveries with it."""
import os
import subprocess
import tempfile

SOURCE = r"""
#include <cstdio>
#include <unistd.h>

struct Plan {
    virtual int cost() const = 0;
};

struct MatrixPlan : Plan {
    static const int stops = 300;
    int *distance;

    explicit MatrixPlan(int van) : distance(new int[stops * stops]) {
        for (int i = 0; i < stops * stops; i++) distance[i] = (i * 31 + van) % 997;
    }
    ~MatrixPlan() { delete[] distance; }

    int cost() const override {
        int total = 0;
        for (int i = 1; i < stops; i++) total += distance[(i - 1) * stops + i];
        return total;
    }
};

__attribute__((noinline)) Plan *plan_route(int van) { return new MatrixPlan(van); }

int main() {
    const int vans = 720;
    long total = 0;
    std::printf("planning %d routes\n", vans);
    std::fflush(stdout);
    for (int van = 0; van < vans; van++) {
        Plan *plan = plan_route(van);
        total += plan->cost();
        delete plan;
        usleep(11000);
    }
    std::printf("total distance %ld\n", total);
    std::fflush(stdout);
}
"""


def main():
    with tempfile.TemporaryDirectory() as work_dir:
        solver = os.path.join(work_dir, "route_solver")
        subprocess.run(["g++", "-O1", "-w", "-xc++", "-", "-o", solver], input=SOURCE, text=True, check=True)
        subprocess.run([solver], check=True)


if __name__ == "__main__":
    main()
