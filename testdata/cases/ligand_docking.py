"""Score a library of ligands against a receptor in a pool of processes."""
import multiprocessing
import time

import numpy as np

LIGANDS = 144
grids = {}


def dock(ligand):
    grids[ligand] = np.full((96, 96, 96), ligand % 17, dtype=np.float64)
    time.sleep(0.16)
    return float(grids[ligand][48].sum())


def main():
    with multiprocessing.get_context("fork").Pool(3, maxtasksperchild=8) as pool:
        print(f"docking {LIGANDS} ligands")
        scores = pool.map(dock, range(LIGANDS), chunksize=1)
        print(f"best score {max(scores):.0f}")


if __name__ == "__main__":
    main()
