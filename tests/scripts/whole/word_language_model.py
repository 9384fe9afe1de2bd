"""An LSTM with tied weights, truncated backpropagation and an update written by hand."""

import math

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, tokens, width):
        super().__init__()
        self.encoder, self.decoder = nn.Embedding(tokens, width), nn.Linear(width, tokens)
        self.rnn = nn.LSTM(width, width, 2, dropout=0.05)
        self.decoder.weight = self.encoder.weight

    def forward(self, words, hidden):
        self.rnn.flatten_parameters()
        output, hidden = self.rnn(self.encoder(words), hidden)
        return self.decoder(output).view(-1, self.decoder.out_features).log_softmax(1), hidden

    def init_hidden(self, batch):
        weight = next(self.parameters())
        return tuple(weight.new_zeros(2, batch, self.rnn.hidden_size) for _ in range(2))


corpus = torch.arange(4 * 61 + 3) % 7
data = corpus.narrow(0, 0, 4 * 61).view(4, -1).t().contiguous()
model, criterion, perplexities = Model(7, 16), nn.NLLLoss(), []
for _ in range(3):
    hidden = model.init_hidden(4)
    for i in range(0, data.size(0) - 1, 5):
        model.zero_grad()
        output, hidden = model(data[i : i + 5], tuple(h.detach() for h in hidden))
        loss = criterion(output, data[i + 1 : i + 6].view(-1))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        for p in model.parameters():
            p.data.add_(p.grad, alpha=-2.0)
        perplexities.append(math.exp(loss.item()))
with open("model.pt", "wb") as file:
    torch.save(model.state_dict(), file)
weights = output[-1].detach().div(0.8).exp().cpu()
assert 0 <= torch.multinomial(weights, 1)[0] < 7
before, after = perplexities[0], perplexities[-1]
