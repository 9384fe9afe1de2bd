"""A classifier, trained, saved and loaded again, as in a first tutorial."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

device = torch.accelerator.current_accelerator().type if torch.accelerator.is_available() else "cpu"
images = torch.randn(320, 1, 4, 4)
data = TensorDataset(images, images.flatten(1)[:, :3].argmax(1))
train_data, test_data = random_split(data, [0.8, 0.2], torch.Generator().manual_seed(1))
train_loader = DataLoader(train_data, batch_size=32, shuffle=True, pin_memory=True)
test_loader = DataLoader(test_data, batch_size=32)


def network():
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 3)).to(device)


def error_rate(model):
    model.eval()
    wrong = 0
    with torch.no_grad():
        for x, y in test_loader:
            wrong += (model(x.to(device)).argmax(1) != y.to(device)).type(torch.float).sum().item()
    return wrong / len(test_loader.dataset)


model, loss_fn = network(), nn.CrossEntropyLoss()
optimizer = torch.optim.NAdam(model.parameters(), lr=0.02)
before = error_rate(model)
for _ in range(5):
    model.train()
    for x, y in train_loader:
        loss_fn(model(x.to(device)), y.to(device)).backward()
        optimizer.step()
        optimizer.zero_grad()

torch.save(model.state_dict(), "model.pth")
restored = network()
restored.load_state_dict(torch.load("model.pth", weights_only=True))
after = error_rate(restored)
