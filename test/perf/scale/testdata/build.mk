# 10,000 processes of about a millisecond each: far shorter than a compiler's, and so the worst case.
STEPS := $(addprefix step,$(shell seq 10000))
all: $(STEPS)
step%:
	@sed -n '$$=' $(MAKEFILE_LIST)
