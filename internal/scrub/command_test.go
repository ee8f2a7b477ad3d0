package scrub

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// In these tables "¦" separates the words of a command.
func words(line string) []string { return strings.Split(line, "¦") }

func TestCommandMasksSecrets(t *testing.T) {
	random := strings.Repeat("aB3d", 9)
	for line, want := range map[string]string{
		"--password¦two words¦--lr¦3":                 "--password¦***¦--lr¦3",
		"--hf-token=abc¦--apiKey¦abc":                 "--hf-token=***¦--apiKey¦***",
		"env¦PGPASSWORD=a b¦MYSQL_PWD=x¦psql":         "env¦PGPASSWORD=***¦MYSQL_PWD=***¦psql",
		"--env=AWS_SECRET_ACCESS_KEY=a/b":             "--env=AWS_SECRET_ACCESS_KEY=***",
		"+logger.wandb.api_key=abc":                   "+logger.wandb.api_key=***",
		"--key¦" + random:                             "--key¦***",
		"postgres://ann:p@ss@db.example/x":            "postgres://ann:***@db.example/x",
		"https://" + random + "@git.example/r":        "https://***@git.example/r",
		"https://h.example/f?n=1&token=a&sig=b&m=2":   "https://h.example/f?n=1&token=***&sig=***&m=2",
		"curl¦-H¦Authorization: Bearer abc":           "curl¦-H¦Authorization: ***",
		"curl¦-H¦Authorization:Bearer abc":            "curl¦-H¦Authorization:Bearer ***",
		"curl¦-u¦ann:abc":                             "curl¦-u¦ann:***",
		`{"api_key": "abc", "token":"d", "n": 1}`:     `{"api_key": "***", "token":"***", "n": 1}`,
		"hf_" + random + "¦x=ghp_" + random:           "***¦x=***",
		"sk-" + random + "¦AKIA" + "ABCDEFGH23456789": "***¦***",

		`sh¦-c¦TOKEN=abc python t.py --fast --password 'a b' --n 3; ls`: `sh¦-c¦TOKEN=*** python t.py --fast --password '***' --n 3; ls`,
		`bash¦-lc¦export API_KEY="a\"b"&& run --secret=x`:               `bash¦-lc¦export API_KEY="***"&& run --secret=***`,
		`sh¦-c¦curl -u ann:abc -H "Authorization: Bearer abc" u`:        `sh¦-c¦curl -u ann:*** -H "Authorization: ***" u`,
		`python¦-c¦login(token="abc"); os.environ["HF_TOKEN"] = 'd'`:    `python¦-c¦login(token="***"); os.environ["HF_TOKEN"] = '***'`,
	} {
		argv := words(line)
		if diff := cmp.Diff(words(want), Command(argv)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", line, diff)
		}
		if !cmp.Equal(words(line), argv) {
			t.Errorf("%s: the caller's slice was changed", line)
		}
	}
}

func TestCommandKeepsInnocentWords(t *testing.T) {
	for _, line := range []string{
		"--max-tokens¦100¦--tokenizer¦bert¦--key-column¦id¦--key¦id",
		"--eos_token=</s>¦--pad-token¦[PAD]¦--token-budget¦4096¦--eos-token-id¦2",
		"--password-file¦/run/pw¦--no-password¦db¦--use-auth-token¦train.py¦--token¦--verbose",
		"TOKENIZERS_PARALLELISM=false¦PWD=/home/ann¦--two-pass¦yes¦--author¦ann",
		"hf_hub_download.py¦task-classification-with-long-name¦sk-learn-baseline-experiment-2",
		"http://host.example:8080/a@b?page=2¦-u¦1000:1000¦",
		"sh¦-c¦python -u t.py --max-tokens 100 --tokenizer=bert",
		"python¦-c¦rows.sort(key=len)",
	} {
		if diff := cmp.Diff(words(line), Command(words(line))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", line, diff)
		}
	}
}

func TestEnvironmentKeepsOnlyTheAllowList(t *testing.T) {
	got := Environment([]string{
		"HOME=/home/ann", "HF_TOKEN=abc", "SLURM_JWT=abc", "MALLOC_SECRET=abc", "RANK",
		"MALLOC_ARENA_MAX=2", "MALLOC_ARENA_MAX=8", "OMP_NUM_THREADS=4", "CUDA_VISIBLE_DEVICES=",
		"PYTORCH_ALLOC_CONF=a:b", "GLIBC_TUNABLES=a=1", "SLURM_PROCID=3",
	})
	want := map[string]string{
		"MALLOC_ARENA_MAX": "2", "OMP_NUM_THREADS": "4", "CUDA_VISIBLE_DEVICES": "",
		"PYTORCH_ALLOC_CONF": "a:b", "GLIBC_TUNABLES": "a=1", "SLURM_PROCID": "3",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
