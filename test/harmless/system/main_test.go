package system_test
import ("testing"; "whymem/test/harness")
func TestMain(m *testing.M) { harness.Main(m) }
