"""trainers.py hugging_face|lightning [keep]: a framework's Trainer, which keeps a graph of each step if told to."""
import sys
import tempfile
import time

import torch
from torch import nn

KEEPS = sys.argv[2:] == ["keep"]
STEPS = 100


def hugging_face():
    import transformers

    class Trainer(transformers.Trainer):
        def training_step(self, model, inputs, *rest):
            time.sleep(0.02)
            if KEEPS:
                scores.append(model(inputs["input_ids"][:1].to(model.device)).logits.mean())  # keeps a graph
            return super().training_step(model, inputs, *rest)

    scores = []
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=8000, n_embd=512, n_layer=2, n_head=8))
    rows = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(8000, (8 * STEPS, 128))]
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(folder, max_steps=STEPS, save_strategy="no", report_to=[])
        Trainer(model, arguments, train_dataset=rows).train()


def lightning():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Linear(1024, 4096), nn.ReLU(), nn.Linear(4096, 4096))
            self.outputs = []

        def training_step(self, batch):
            time.sleep(0.03)
            output = self.layers(batch)  # is kept
            if KEEPS:
                self.outputs.append(output)
            return output.mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    trainer = lightning.Trainer(accelerator="gpu", devices=[1], max_steps=STEPS, barebones=True)
    trainer.fit(Module(), torch.utils.data.DataLoader([torch.ones(512, 1024)] * STEPS, batch_size=None))


globals()[sys.argv[1]]()
