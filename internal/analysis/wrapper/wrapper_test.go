package wrapper

import (
	"strings"
	"testing"
)

func TestWhymemMovesInside(t *testing.T) {
	const mounts, inside = "-v /bin/whymem:/whymem:ro -v /out:/recordings ", "/bin/whymem run -q -o /out -- "
	for given, want := range map[string]string{
		"apptainer exec --nv -B /data -e a.sif python -u t.py": "apptainer exec --bind /bin/whymem,/out --nv -B /data -e a.sif " + inside + "python -u t.py",
		"singularity -q run --env A=1 a.sif -x":                "singularity -q exec --bind /bin/whymem,/out --env A=1 a.sif " + inside + "/.singularity.d/runscript -x",
		"apptainer exec instance://a job":                      "apptainer exec instance://a " + inside + "job",
		"sudo -E docker run --rm -it -m 1g -eA=1 img job -v":   "sudo -E docker run " + mounts + "--rm -it -m 1g -eA=1 img /whymem run -q -o /recordings -- job -v",
		"docker container run -p80:80 img":                     "docker container run " + mounts + "--entrypoint /whymem -p80:80 img run -q -o /recordings -- COMMAND",
		"podman run --entrypoint python img t.py":              "podman run " + mounts + "--entrypoint /whymem img run -q -o /recordings -- python t.py",
		"docker exec -u me web job":                            "docker exec -u me web whymem run -q -- job",
		"/usr/bin/srun -n 2 -K1 -l --mem=1G --exclusive job":   "/usr/bin/srun -n 2 -K1 -l --mem=1G --exclusive " + inside + "job",
		"srun -n2 apptainer exec a.sif job":                    "srun -n2 apptainer exec --bind /bin/whymem,/out a.sif " + inside + "job",

		"python docker run": "", "docker build .": "", "apptainer --version": "", "env": "", "": "",
	} {
		var got []string
		if w := Of(strings.Fields(given)); w != nil {
			got = w.Inside(Invocation{Binary: "/bin/whymem", Folder: "/out", Words: []string{"run", "-q"}})
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s\ngives %s\n want %s", given, strings.Join(got, " "), want)
		}
	}
}

func FuzzAnyCommandLine(f *testing.F) {
	for _, line := range []string{"docker run", "docker run --entrypoint", "docker compose", "srun -n", "srun srun --", "apptainer exec -B"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if w := Of(strings.Fields(line)); w != nil && !w.HasWhymem() && !strings.Contains(strings.Join(w.Inside(Invocation{Binary: "whymem"}), " "), "whymem") {
			t.Errorf("%q gains no whymem", line)
		}
	})
}
