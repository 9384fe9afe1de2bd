"""A convolutional network whose script chooses among every kind of accelerator."""

import torch
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim
from torch.optim.lr_scheduler import StepLR

gpu = torch.device("cuda")
if torch.cuda.is_available():
    device = gpu
elif torch.backends.mps.is_available() or torch.xpu.is_available():
    device = torch.device("mps" if torch.backends.mps.is_built() else "xpu")
else:
    device = torch.device("cpu")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.dropout, self.fc = nn.Conv2d(1, 4, 3), nn.Dropout(0.1), nn.Linear(36, 4)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.conv(x)), 2)
        return F.log_softmax(self.fc(self.dropout(torch.flatten(x, 1))), dim=1)


labels = torch.randint(4, (128,))
pictures = torch.randn(4, 1, 8, 8)[labels] + 0.3 * torch.randn(128, 1, 8, 8)
loader = torch.utils.data.DataLoader(list(zip(pictures, labels.tolist())), batch_size=16)
model = Net().to(device)
optimizer = optim.Adadelta(model.parameters(), lr=1.0)
scheduler = StepLR(optimizer, step_size=1, gamma=0.9)
mistakes = []
for _ in range(5):
    correct = 0
    for data, target in loader:
        data, target = data.to(device), target.to(device)
        optimizer.zero_grad()
        output = model(data)
        F.nll_loss(output, target).backward()
        optimizer.step()
        prediction = output.argmax(dim=1, keepdim=True)
        correct += prediction.eq(target.view_as(prediction)).sum().item()
    scheduler.step()
    mistakes.append(len(loader.dataset) - correct)
before, after = mistakes[0], mistakes[-1]
