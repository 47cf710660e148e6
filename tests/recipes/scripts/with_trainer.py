import torch
import transformers
import truth


class Noting(transformers.TrainerCallback):
    def on_evaluate(self, args, state, control, metrics, **_):
        truth.note(state.epoch, metrics["eval_loss"])


parser = transformers.HfArgumentParser(transformers.TrainingArguments)
parser.set_defaults(num_train_epochs=6, logging_steps=1, use_cpu=True)
transformers.set_seed(0)
sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=4, **sizes))
rows = [{"input_ids": torch.tensor([i % 2 + 1] * 3), "labels": i % 2} for i in range(32)]
(arguments,) = parser.parse_args_into_dataclasses()
transformers.Trainer(
    model, arguments, train_dataset=rows, eval_dataset=rows, callbacks=[Noting()]
).train()
