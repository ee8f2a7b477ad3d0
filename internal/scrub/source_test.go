package scrub

import "testing"

func TestSourceMasksSecrets(t *testing.T) {
	for line, want := range map[string]string{
		`db = connect(password="hunter2")`:                   `db = connect(password="***")`,
		`login('ana', 'it\'s mine')`:                         `login('***', '***')`,
		`os.environ["HF_TOKEN"] = "abc"`:                     `os.environ["***"] = "***"`,
		`wandb.init(key="9f86d081884c7d659a2f")`:             `wandb.init(key="***")`,
		`open_vault({"passphrase": "open sesame"})`:          `open_vault({"***": "***"})`,
		`sign(private_key=b"abc")`:                           `sign(private_key=b"***")`,
		`read_sql(q, "postgres://ana:hunter2@db/sales")`:     `read_sql(q, "postgres://ana:***@db/sales")`,
		`load("org/model", "hf_abcdefghijklmnopqrstuvwx")`:   `load("org/model", "***")`,
		`rows = fetch()  # the password is hunter2`:          `rows = fetch()  #***`,
		`rows = fetch()  # was postgres://ana:hunter2@db`:    `rows = fetch()  # was postgres://ana:***@db`,
		`secret = """hunter2`:                                `secret = "***""***`,
		`connect(password="a#b", retries=3)  # ana's, "new"`: `connect(password="***", retries=3)  #***`,
	} {
		if got := Source(line); got != want {
			t.Errorf("Source(%s) = %s, want %s", line, got, want)
		}
	}
}

func TestSourceKeepsOrdinaryCode(t *testing.T) {
	for _, line := range []string{
		``,
		`batch = tokenizer(texts, padding="longest", return_tensors="pt")  # don't truncate`,
		`rows = sorted(rows, key="name")`,
		`db = connect(password=args.password)`,
		`frame = pd.read_csv(f"shards/{n}.csv", comment='#')`,
		`query = """select *`,
	} {
		if got := Source(line); got != line {
			t.Errorf("Source(%s) = %s", line, got)
		}
	}
}
