package nvml

import (
	"slices"
	"strings"
	"testing"
)

func TestNumber(t *testing.T) {
	gpu := func(id, index int, uuid, name string) Device {
		return Device{Info: Info{ID: id, Index: index, Instance: Unknown, UUID: uuid, Name: name}}
	}
	instance := func(id, number int, uuid string) Device {
		return Device{Info: Info{ID: id, Index: 1, Instance: number, UUID: uuid}, Parent: "GPU-b"}
	}
	like := []Device{gpu(1, 0, "GPU-aa1", "T4"), gpu(2, 1, "GPU-aa2", "T4"), gpu(3, 2, "GPU-b", "T4")}
	unlike := []Device{like[0], gpu(2, 1, "GPU-b", "A100")}
	lost := []Device{gpu(1, 0, "", ""), like[1]}
	split := []Device{like[0], instance(2, 0, "MIG-c"), instance(3, 2, "MIG-d")}
	const visible = "CUDA_VISIBLE_DEVICES="
	for _, test := range []struct {
		devices     []Device
		environment string
		want        []int
		isGuess     bool
	}{
		{like, "", []int{1, 2, 3}, false},
		{like, visible, nil, false},
		{like, visible + "2,0", []int{3, 1}, false},
		{like, visible + "2;" + visible + "0", []int{3}, false},
		{like, visible + "1gpu, +2", []int{2, 3}, false},
		{like, visible + "0,2,-1,1", []int{1, 3}, false},
		{like, visible + "0,3,1", []int{1}, false},
		{like, visible + "0,,1", []int{1}, false},
		{like, visible + "NoDevFiles", nil, false},
		{like, visible + "99999999999999999999", nil, false},
		{like, visible + "0,1,0", nil, false},
		{like, visible + "GPU-b,GPU-aa2", []int{3, 2}, false},
		{like, visible + "GPU-b,GPU-aa,GPU-aa1", []int{3}, false},
		{like[1:], visible + "0", []int{2}, false},
		{unlike, "", []int{1, 2}, true},
		{unlike, visible + "1", []int{2}, true},
		{unlike, visible + "1;CUDA_DEVICE_ORDER=PCI_BUS_ID", []int{2}, false},
		{unlike, visible + "GPU-b", []int{2}, false},
		{lost, visible + "1;CUDA_DEVICE_ORDER=PCI_BUS_ID", []int{2}, true},
		{split, "", []int{2, 3}, true},
		{split[:2], "", []int{2}, false},
		{split, visible + "MIG-d", []int{3}, false},
		{split, visible + "GPU-b", []int{2}, true},
		{split, visible + "MIG-GPU-b/3/0", []int{0}, false},
		{split, visible + "MIG-e", nil, false},
	} {
		got, isGuess := Number(test.devices, SettingsOf(strings.Split(test.environment, ";")))
		if !slices.Equal(got, test.want) || isGuess != test.isGuess {
			t.Errorf("%q on %v: got %v, guess %v; want %v, guess %v", test.environment, test.devices, got, isGuess, test.want, test.isGuess)
		}
	}
}

func TestWithoutProbeKeepsOtherPreloads(t *testing.T) {
	got := withoutProbe([]string{"A=1", "LD_PRELOAD=/x/whymem-probe-1.so:libvgpu.so other.so"})
	if want := []string{"A=1", "LD_PRELOAD=libvgpu.so:other.so"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
